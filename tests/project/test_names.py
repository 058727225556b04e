import ast
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_no_public_class_name_is_defined_twice():
    files = defaultdict(list)
    for folder in ("stream", "training", "grafana", "examples", "benchmarks"):
        for path in (ROOT / folder).rglob("*.py"):
            for node in ast.parse(path.read_text()).body:
                if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                    files[node.name].append(str(path.relative_to(ROOT)))
    assert "Engine" in files
    assert {name: paths for name, paths in files.items() if len(paths) > 1} == {}
