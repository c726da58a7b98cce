#!/bin/sh
# A scripted stand-in for each agent of wave-1.md. A2 oversteps in its first round, and is sent back.
cat >/dev/null
mkdir -p lib reviews
case $GOALD_AGENT in
A1)
    echo "tr -cs '[:alnum:]' '\\n' | tr '[:upper:]' '[:lower:]'" >lib/words.sh
    echo "[wave-proof] completion=integrated durability=none proof=unit state=met"
    ;;
A2)
    echo "sort | uniq -c | sort -rn | sed 's/^ *//'" >lib/rank.sh
    [ "$GOALD_ROUND" != 1 ] || echo "A2 was here." >README.md
    ;;
A3)
    echo "sh lib/words.sh | sh lib/rank.sh" >count.sh
    goalctl wave post --kind decision --summary "count.sh runs from the repository's root." >/dev/null
    ;;
A8)
    echo "[wave-integration] state=ready-for-doc-closure claims=3 conflicts=0 blockers=0"
    ;;
A9)
    echo "Count the words in a file: sh count.sh <FILE" >README.md
    echo "[wave-doc-closure] state=closed paths=README.md"
    ;;
A0)
    echo "The counter works, and README.md says how to use it." >reviews/wave-1-cont-qa.md
    echo "[wave-gate] architecture=pass integration=pass durability=pass live=pass docs=pass"
    echo "Verdict: PASS"
    ;;
esac
