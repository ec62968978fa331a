import re

from tests.support.programs import ROOT


def test_only_the_store_package_touches_an_object():
    call = re.compile(r"\bstore\.(get|put|create|delete|list|size)\(")
    package = ROOT / "app/modelyard"
    callers = {
        p.relative_to(package).parts[0] for p in package.rglob("*.py") if call.search(p.read_text())
    }
    assert callers == {"store"}
