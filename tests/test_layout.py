"""Architecture rules that import-linter cannot express."""

import ast
import re
from pathlib import Path

import pytest

import sfumato

SOURCE_DIRECTORY = Path(sfumato.__file__).parent
SYNTAX_TREES_BY_PATH = {
    path.relative_to(SOURCE_DIRECTORY): ast.parse(path.read_text(encoding="utf-8"))
    for path in SOURCE_DIRECTORY.rglob("*.py")
}
SQL_PATTERN = re.compile(
    r"\b(SELECT|PRAGMA|VACUUM|DELETE FROM|(INSERT( OR \w+)?|REPLACE) INTO|UPDATE \w+ SET|CREATE TABLE)\b"
)
SQL_METHOD_NAMES = {"execute", "executemany", "executescript", "read_sql", "read_sql_query", "to_sql"}


def is_sql_node(node):
    """Return whether `node` is a string with SQL, a method that executes SQL, or an import of sqlite3."""
    match node:
        case ast.Constant(value=str(text)):
            return SQL_PATTERN.search(text) is not None
        case ast.Attribute(attr=name):
            return name in SQL_METHOD_NAMES
        case ast.alias(name="sqlite3") | ast.ImportFrom(module="sqlite3"):
            return True
    return False


def find_sql_lines(tree):
    return sorted({node.lineno for node in ast.walk(tree) if is_sql_node(node)})


def get_base_name(base):
    """Return the name of a base class without its module or type arguments: `B` for `parts.B[int]`."""
    return ast.unparse(base).partition("[")[0].rpartition(".")[2]


def find_multiple_inheritance(trees):
    """Return the names of the classes that have more than one base defined in `trees`."""
    classes = [node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ClassDef)]
    class_names = {node.name for node in classes}
    return [node.name for node in classes if sum(get_base_name(base) in class_names for base in node.bases) > 1]


def test_all_sql_is_in_the_store_package():
    sql_lines_by_path = {path: find_sql_lines(tree) for path, tree in SYNTAX_TREES_BY_PATH.items()}
    assert any(sql_lines_by_path.values())
    violations = {str(path): lines for path, lines in sql_lines_by_path.items() if lines and path.parts[0] != "store"}
    assert violations == {}


def test_no_class_uses_mixins():
    assert find_multiple_inheritance(SYNTAX_TREES_BY_PATH.values()) == []


@pytest.mark.parametrize(
    "code", ["import sqlite3", "database.execute(query)", "query = f'SELECT {name} FROM files'", "pd.read_sql(q, d)"]
)
def test_find_sql_lines_detects_imports_calls_and_strings(code):
    assert find_sql_lines(ast.parse(f"prose = 'Select from the files'\n{code}")) == [2]


def test_find_multiple_inheritance_ignores_external_bases():
    code = "class A: ...\nclass B: ...\nclass Plain(A, Exception): ...\nclass Mixed(A, parts.B[int]): ..."
    assert find_multiple_inheritance([ast.parse(code)]) == ["Mixed"]
