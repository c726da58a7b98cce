import gc

# The imports make many objects and no garbage. Collecting meanwhile would add a tenth to the start.
gc.disable()
from goald.daemon.main import main  # noqa: E402

gc.freeze()
gc.enable()
main()
