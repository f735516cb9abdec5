"""Fail unless every test really ran.

    python .ci/check_skips.py MAIN.xml... INTEGRATIONS.xml SANITIZER.xml

The arguments are pytest's JUnit reports. The main runs may skip only what the integrations' run passed, and the other
two may skip nothing.
"""

import sys
from xml.etree import ElementTree


def read(report):
    """The tests that passed, and the reason for each that was skipped. A file that skips itself has no class name."""
    passed, skipped = set(), {}
    for case in ElementTree.parse(report).iter("testcase"):
        name = ".".join(filter(None, [case.get("classname"), case.get("name")]))
        if (skip := case.find("skipped")) is not None:
            skipped[name] = skip.text or skip.get("message")
        elif case.find("failure") is None and case.find("error") is None:
            passed.add(name)
    return passed, skipped


def faults(*reports):
    *mains, integrations, _ = reports
    runs = {report: read(report) for report in reports}
    for report, (passed, skipped) in runs.items():
        if not passed:
            yield f"{report}: no test passed"
        elsewhere = runs[integrations][0] if report in mains else set()
        for name, reason in skipped.items():
            if not any(other == name or other.startswith(f"{name}.") for other in elsewhere):
                yield f"{report}: {name} was skipped: {reason}"


if __name__ == "__main__":
    sys.exit("\n".join(faults(*sys.argv[1:])) or None)
