schema: goal/v1
id: round-prices
title: Prices round half up
priority: high
intent:
  verbatim: invoices are a cent off, sort it out
outcome: Every invoice total equals the sum of its rounded lines
why: Customers dispute totals
scope:
  in: [billing/**]
  out: [The tax tables]
non_goals:
  - A new currency type
constraints:
  - Keep the CSV columns as they are
criteria:
  - id: C1
    statement: The rounding tests pass
    check:
      kind: command
      run: python3 -m pytest tests/test_round.py
      expect: {exit: 0, stdout_regex: '\d+ passed'}
      timeout: 120
      runs: 2
      live: true
  - id: C2
    statement: The rule is written down
    check: {kind: file, path: docs/rounding.md}
  - id: C3
    statement: The changelog names it
    essential: false
    check: {kind: contains, path: CHANGELOG.md, text: half up}
  - id: C4
    statement: No float rounding is left
    check: {kind: absent, pattern: 'round\(float', paths: [billing]}
  - id: C5
    statement: Credit notes use the same rule
    check: {kind: verifier, ask: Do credit notes call round_half_up?}
  - id: C6
    statement: Finance accepts the sample
    check: {kind: human, ask: Is the sample invoice right?}
invariants:
  - id: I1
    statement: The tax tables are untouched
    check: {kind: diff, paths: [billing/tax]}
protect: [tests/golden/**]
allow_test_edits: [tests/test_totals.py]
assumptions:
  - {id: A1, text: All prices have two decimals, rationale: They do today, reversible: false}
plan:
  - {id: S1, title: Reproduce it, proves: []}
  - {id: S2, title: Fix it, proves: [C1, C4], depends_on: [S1]}
budget: {turns: 12, wall: 3h, tokens: 3M, cost_usd: 7.5}
stop:
  escalate_when: [Old invoices would change]
autonomy: {questions: defer, amend: [timeout]}
verification: {mode: host+verifier, max_rejections: 2}
