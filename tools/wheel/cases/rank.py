"""A rank that runs the functions it is told to, and answers in lines of JSON.

An order is "MODULE.FUNCTION". Cases are the functions named check_*, which every rank runs at once.
"""

import faulthandler
import importlib
import json
import os
import signal
import sys
import traceback

if __name__ == "__main__":
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    for line in sys.stdin:
        order, arguments = json.loads(line)
        module, _, function = order.rpartition(".")
        try:
            answer = getattr(importlib.import_module(module), function)(**arguments) or {}
        except Exception:
            answer = {"error": traceback.format_exc()}
        print(json.dumps(answer), file=answers, flush=True)
