"""Prints Math-Verify's verdict on each [reference, completion] of a JSON list on standard input, and its seconds."""
import json
import sys
import time

from math_verify import parse, verify

pairs = json.load(sys.stdin)
start = time.perf_counter()
verdicts = [verify(parse(f"${reference}$"), parse(completion)) for reference, completion in pairs]
json.dump({"verdicts": verdicts, "seconds": time.perf_counter() - start}, sys.stdout)
