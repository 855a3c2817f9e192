"""`help()` says how to use each name of the reference, and its examples run."""

import doctest
import inspect
import pkgutil
import re
from importlib import import_module
from pathlib import Path

import pytest

import evenrank
from evenrank import datasets

PACKAGE = Path(evenrank.__file__).parent
REFERENCE = Path(__file__).parents[1] / "docs/reference.md"
# Spark's examples need a session, so tests/spark runs them.
WITH_EXAMPLES = [
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(PACKAGE.rglob("*.py"))
    if ">>>" in path.read_text(encoding="utf-8") and PACKAGE / "spark" not in path.parents
]


def public_names():
    """The reference's functions and classes, and those classes' methods, each with its class."""
    listed = []
    for name in re.findall(r"^::: (\S+)$", REFERENCE.read_text(encoding="utf-8"), re.M):
        if inspect.ismodule(found := pkgutil.resolve_name(name)):
            listed += [getattr(found, each) for each in found.__all__]
        else:
            listed.append(found)
    owners = dict.fromkeys(listed)
    for owner in filter(inspect.isclass, listed):
        for method in public_methods(owner):
            owners.setdefault(method, owner)
    return [pytest.param(each, owner, id=each.__qualname__) for each, owner in owners.items()]


def public_methods(owner):
    """Each method as first defined: an override keeps the contract that its base describes."""
    methods = {}
    for base in own_bases(owner):
        for name, member in vars(base).items():
            function = getattr(member, "__func__", member)
            if inspect.isfunction(function) and not name.startswith("_"):
                methods[name] = function
    return methods.values()


def own_bases(owner):
    return [base for base in owner.__mro__ if base.__module__.startswith("evenrank")]


def section(text, heading):
    """The indented lines under a heading such as `Args:`."""
    return "".join(re.findall(rf"^(?:{heading}):\n((?:(?: .*)?\n)+)", text + "\n", re.M))


def docstring(documented):
    """What `help()` shows: for a class, its constructor's docstring too."""
    parts = [documented]
    if inspect.isclass(documented) and inspect.isfunction(vars(documented).get("__init__")):
        parts.append(documented.__init__)
    return "\n".join(inspect.cleandoc(part.__doc__ or "") for part in parts)


def undescribed_arguments(documented):
    texts, function = [docstring(documented)], documented
    if inspect.isclass(documented):
        texts = map(docstring, own_bases(documented))
        function = documented if issubclass(documented, tuple) else documented.__init__
        if function is object.__init__:
            return []
    described = re.findall(r"^    \**(\w+): \S", section("\n".join(texts), "Args|Attributes"), re.M)
    return [
        name
        for name in inspect.signature(function).parameters
        if name not in ("self", "cls", *described) and not name.startswith("_")
    ]


def can_raise(documented):
    """Whether it raises, calls a check, or takes a table, which may always be malformed."""
    functions = [documented]
    if inspect.isclass(documented):
        functions = [getattr(documented, name, None) for name in ("__init__", "__post_init__")]
    source = "".join(
        inspect.getsource(each)
        for each in functions
        if inspect.isfunction(each) and Path(inspect.getfile(inspect.unwrap(each))).is_file()
    )
    signs = r"^ +raise (?!NotImplemented)|\bcheck\w*\(|: (TableLike|Source\[|Folder)"
    return bool(re.search(signs, source, re.M))


def has_example(documented, owner):
    """A method may be shown in its class's example, and a class to derive from has one in all."""
    if ">>> " in section(docstring(documented), "Examples"):
        return True
    if owner is None:
        return False
    examples = section(docstring(owner), "Examples")
    return f".{documented.__name__}(" in examples or (inspect.isabstract(owner) and bool(examples))


def test_the_reference_has_every_name_of_the_data_sets():
    in_reference = [each.values[0] for each in public_names()]
    assert [name for name in datasets.__all__ if getattr(datasets, name) not in in_reference] == []


@pytest.mark.parametrize(("documented", "owner"), public_names())
def test_help_gives_the_arguments_the_result_the_errors_and_an_example(documented, owner):
    text = docstring(documented)
    lacks = [f"the argument {name}" for name in undescribed_arguments(documented)]
    gives_a_result = inspect.isfunction(documented) and documented.__annotations__["return"]
    if gives_a_result and not section(text, "Returns|Yields"):
        lacks.append("Returns")
    if can_raise(documented) and not section(text, "Raises"):
        lacks.append("Raises")
    if not has_example(documented, owner):
        lacks.append("Examples")
    assert not lacks, f"{documented.__qualname__} lacks {', '.join(lacks)}"


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_the_examples_print_what_they_show(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    results = doctest.testmod(import_module(module), verbose=False)
    assert results.attempted > 0
    assert results.failed == 0
    assert list(tmp_path.iterdir()) == [], "An example left files in the reader's folder."
