"""Removing the solution from one of the course's files. What is given stays as it is, comments and all."""

import ast
import textwrap
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from captioner.errors import CaptionerError

# What the handout fixes and gives. Anything else stays only if something that stays uses it.
GIVEN = {"__init__", "call", "compile", "test", "get_config", "from_config"}
GIVEN |= {"ImageCaptionModel", "loss_function", "accuracy_function"}
HANDOUT_OPTIONS = {"multiheaded", "batch_size", "training"}  # the parameters with defaults that a blank keeps
WIDTH = 110


class Edit(NamedTuple):
    """Lines `first` to `last` of the file, counted from 1, become `lines`."""

    first: int
    last: int
    lines: list[str]


def blanked(source: str, tasks: Mapping[str, str], file_name: str) -> str:
    """`tasks` gives a docstring for each function to empty, and for each class, by its qualified name."""
    definitions = dict(_definitions(ast.parse(source)))
    if missing := [name for name in tasks if name not in definitions]:
        raise CaptionerError(f"{file_name} has no {missing[0]}, so no stencil can be made of it. Restore it.")
    edits = []
    for name, text in tasks.items():
        node = definitions[name]
        if isinstance(node, ast.FunctionDef):
            edits.append(Edit(node.lineno, _last(node), _blank(node, text)))
        elif isinstance(node, ast.ClassDef) and ast.get_docstring(node):
            edits.append(
                Edit(node.body[0].lineno, _last(node.body[0]), _docstring(text, node.col_offset + 4))
            )
    source = _edited(source, edits)

    # Dropping one helper may leave another unused.
    while edits := list(_unused(source, GIVEN | {name.rpartition(".")[2] for name in tasks})):
        source = _edited(source, edits[:1])
    return _edited(source, list(_unused_imports(source)))


def _definitions(tree: ast.Module) -> Iterator[tuple[str, ast.stmt]]:
    """Each class, method, function and constant, by its qualified name."""
    for node in tree.body:
        if isinstance(node, ast.ClassDef | ast.FunctionDef):
            yield node.name, node
        if isinstance(node, ast.ClassDef):
            methods = [each for each in node.body if isinstance(each, ast.FunctionDef)]
            yield from ((f"{node.name}.{method.name}", method) for method in methods)
        if isinstance(node, ast.Assign | ast.AnnAssign):
            yield ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target), node


def _blank(function: ast.FunctionDef, task: str) -> list[str]:
    """The handout's signature, the task, the lines that every solution starts with, and a `raise`."""
    arguments = function.args
    defaults = [None] * (len(arguments.args) - len(arguments.defaults)) + arguments.defaults
    kept = {
        parameter.arg: ast.unparse(parameter) + (f" = {ast.unparse(default)}" if default else "")
        for parameter, default in zip(arguments.args, defaults, strict=True)
        if default is None or parameter.arg in HANDOUT_OPTIONS
    }
    parameters = ", ".join(
        [*kept.values(), *([f"**{ast.unparse(arguments.kwarg)}"] if arguments.kwarg else [])]
    )
    returns = f" -> {ast.unparse(function.returns)}" if function.returns else ""
    margin = " " * function.col_offset
    signature = [f"{margin}def {function.name}({parameters}){returns}:"]
    if len(signature[0]) > WIDTH:
        wrapped = [f"{margin}    {parameter}," for parameter in parameters.split(", ")]
        signature = [f"{margin}def {function.name}(", *wrapped, f"{margin}){returns}:"]

    opening = []
    if function.name == "__init__":
        opening = [f"super().__init__({'**' + arguments.kwarg.arg if arguments.kwarg else ''})"]
        opening += [f"self.{name} = {name}" for name in kept if name.endswith(("_size", "_sz"))]
    summary = task.strip().partition("\n")[0]
    ending = [f'raise NotImplementedError("{summary}")']
    if len(margin) + 4 + len(ending[0]) > WIDTH:
        ending = ["raise NotImplementedError(", f'    "{summary}"', ")"]
    body = [f"{margin}    {line}" for line in opening + ending]
    return [*signature, *_docstring(task, function.col_offset + 4), *body]


def _docstring(text: str, indent: int) -> list[str]:
    text = text.strip()
    quoted = f'"""{text}\n"""' if "\n" in text else f'"""{text}"""'
    return textwrap.indent(quoted, " " * indent).splitlines()


def _unused(source: str, wanted: set[str]) -> Iterator[Edit]:
    """Deletions of the definitions that nothing names, each with the empty lines and comments above it."""
    tree, lines = ast.parse(source), source.splitlines()
    for qualified_name, node in _definitions(tree):
        inside = {id(each) for each in ast.walk(node)}
        used = {_name_in(each) for each in ast.walk(tree) if id(each) not in inside}
        if qualified_name.rpartition(".")[2] not in wanted | used:
            first = min(each.lineno for each in [node, *getattr(node, "decorator_list", ())])
            while first > 1 and lines[first - 2].strip()[:1] in ("", "#"):
                first -= 1
            yield Edit(first, _last(node), [])


def _unused_imports(source: str) -> Iterator[Edit]:
    """Names that only the solution imported would give it away. The decoders will need `transformer`'s."""
    tree = ast.parse(source)
    used = {_name_in(node) for node in ast.walk(tree)}
    for node in tree.body:
        if isinstance(node, ast.ImportFrom) and node.module != "transformer":
            node.names = [alias for alias in node.names if (alias.asname or alias.name) in used]
            yield Edit(node.lineno, _last(node), [ast.unparse(node)] if node.names else [])


def _name_in(node: ast.AST) -> str | None:
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else None


def _last(node: ast.stmt) -> int:
    return node.end_lineno or node.lineno


def _edited(source: str, edits: list[Edit]) -> str:
    lines = source.splitlines()
    for first, last, replacement in sorted(edits, reverse=True):
        lines[first - 1 : last] = replacement
    return "\n".join(lines) + "\n"
