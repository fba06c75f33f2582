"""Translates the shared cases to Lua, line for line: python to_lua.py DIR

The cases are pytest files that keep to what both languages can say. The translation applies the rules of
the Lua API: library methods take `:`, keywords become a last table, None is nil, and a tuple is several
results. In a file that lists the names of its LIBRARIES, any other name's functions are methods, and take `:`
too. Syntax that it does not know is an error.
"""

import ast
import sys
from pathlib import Path

import model

LIBRARY_METHODS = {"func", "var", "declare", "include", "type", "new", "unload", "cast", "callback"}
OPERATORS = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Mod: "%", ast.Pow: "^"},
    **{ast.Eq: "==", ast.Is: "==", ast.NotEq: "~=", ast.IsNot: "~=", ast.Lt: "<", ast.Gt: ">"},
    **{ast.USub: "-", ast.Not: "not", ast.And: "and", ast.Or: "or"},
}


class Method(ast.Call):
    """The call of an object's method."""


def mark_methods(module):
    for node in module.body:
        match node:
            case ast.Assign([ast.Name("LIBRARIES")], names):
                libraries = ["cb", *ast.literal_eval(names)]
                for call in ast.walk(module):
                    match call:
                        case ast.Call(ast.Attribute(ast.Name(name))) if name in libraries:
                            pass
                        case ast.Call(ast.Attribute(ast.Attribute(_, "lpVtbl"))):
                            pass
                        case ast.Call(ast.Attribute() | ast.Subscript(ast.Name()), _, []):
                            call.__class__ = Method
    return module


def unsupported(node):
    return SyntaxError(f"line {node.lineno} has no Lua translation: {ast.unparse(node)}")


def quote(data):
    return '"' + "".join(chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:03}" for b in data) + '"'


def expressions(nodes):
    return ", ".join(map(expression, nodes))


def parameters(function):
    return ", ".join(parameter.arg for parameter in function.args.args)


def table(pairs):
    return "{" + ", ".join(f"[{expression(key)}] = {expression(value)}" for key, value in pairs) + "}"


def expression(node):
    match node:
        case ast.Constant(None):
            return "nil"
        case ast.Constant(bool(value)):
            return str(value).lower()
        case ast.Constant(str(text)):
            return quote(text.encode())
        case ast.Constant(bytes(data)):
            return quote(data)
        case ast.Constant(number):
            return repr(number)
        case ast.Name(name):
            return name
        case ast.JoinedStr(pieces):
            return "table.concat{" + expressions(pieces) + "}"
        case ast.FormattedValue(value):
            return f"tostring({expression(value)})"
        case ast.List(items):
            return "{" + expressions(items) + "}"
        case ast.Tuple(items):
            return expressions(items)
        case ast.Dict(keys, values):
            return table(zip(keys, values, strict=True))
        case ast.Attribute(owner, name):
            return f"{expression(owner)}.{name}"
        case ast.Subscript(owner, ast.Constant(name)) if name in LIBRARY_METHODS:
            return f'{expression(owner)}("{name}")'
        case ast.Subscript(owner, index):
            return f"{expression(owner)}[{expression(index)}]"
        case ast.UnaryOp(operator, operand):
            return f"({OPERATORS[type(operator)]} {expression(operand)})"
        case ast.Compare(part, [ast.In()], [text]):
            return f"(string.find({expression(text)}, {expression(part)}, 1, true) ~= nil)"
        case ast.BinOp(ast.Constant(base), ast.Pow(), ast.Constant(power)) if base**power < 2**63:
            return repr(base**power)  # Lua's ^ gives a float
        case ast.BinOp(a, operator, b) | ast.BoolOp(operator, [a, b]) | ast.Compare(a, [operator], [b]):
            return f"({expression(a)} {OPERATORS[type(operator)]} {expression(b)})"
        case ast.Lambda(_, body):
            return f"function({parameters(node)}) return {expression(body)} end"
        case ast.Call(ast.Attribute(items, "append"), [item]):
            return f"table.insert({expression(items)}, ({expression(item)}))"
        case Method(ast.Attribute(owner, name), arguments):
            return f"{expression(owner)}:{name}({expressions(arguments)})"
        case Method(ast.Subscript(owner) as method, arguments):
            return f"{expression(method)}({expressions([owner, *arguments])})"
        case ast.Call(function, arguments, keywords):
            options = [table((ast.Constant(k.arg), k.value) for k in keywords)] if keywords else []
            return f"{callee(function)}({', '.join([*map(expression, arguments), *options])})"
    raise unsupported(node)


def callee(node):
    match node:
        case ast.Attribute(owner, name) if name in LIBRARY_METHODS and expression(owner) != "cb":
            return f"{expression(owner)}:{name}"
    return expression(node)


def declare_locals(function):
    """Python's locals are those that a function assigns to, wherever in it."""
    names, pending = set(), list(function.body)
    while pending:
        match node := pending.pop():
            case ast.Name(name, ast.Store()) | ast.FunctionDef(name) | ast.ClassDef(name):
                names.add(name)
            case _:
                pending += ast.iter_child_nodes(node)
    return f" local {', '.join(sorted(names))}" if names else ""


def statements(nodes):
    """Yields Lua text, and before each statement the number of its line."""
    for node in nodes:
        yield node.lineno
        match node:
            case ast.Import() | ast.ImportFrom() | ast.Expr(ast.Constant()):
                pass
            case ast.Expr(value):
                yield f"do local _ = {expression(value)} end"
            case ast.Assign([target], value):
                yield f"{expression(target)} = {expression(value)};"
            case ast.Delete(targets):
                yield f"{expressions(targets)} = nil;"
            case ast.Return(value):
                yield f"return {expression(value)}"
            case ast.Raise(error):
                yield f"error({expression(error)});"
            case ast.Assert(ast.Compare(actual, [ast.Eq()], [ast.Tuple(expected)])):
                yield f"assert_equal({{{expression(actual)}}}, {{{expressions(expected)}}});"
            case ast.Assert(ast.Compare(actual, [ast.Eq() | ast.Is()], [expected])):
                yield f"assert_equal({expression(actual)}, {expression(expected)});"
            case ast.Assert(condition):
                yield f"assert_equal({expression(condition)}, true);"
            # Lua's errors have no kind, so with no words any error at all would pass.
            case ast.With([ast.withitem(ast.Call(ast.Name("raises"), [_, *words]))], body) if words:
                yield "raises(function()"
                yield from statements(body)
                yield "end" + "".join(f", {expression(word)}" for word in words) + ");"
            case ast.For(ast.Name(name), ast.Call(ast.Name("range"), [count]), body, []):
                yield from block(f"for {name} = 0, {expression(count)} - 1 do", body)
            case ast.For(ast.Name(name), items, body, []):
                yield from block(f"for _, {name} in ipairs({expression(items)}) do", body)
            case ast.While(condition, body, []):
                yield from block(f"while {expression(condition)} do", body)
            case ast.If(condition, body, []):
                yield from block(f"if {expression(condition)} then", body)
            case ast.FunctionDef(name, _, body, decorators):
                yield from block(f"function {name}({parameters(node)}){declare_locals(node)}", body)
                for decorator in decorators:
                    yield f"{name} = {expression(decorator)}({name});"
                if name.startswith("test_"):
                    yield f'register("{name}", {name});'
            case ast.ClassDef(name, [], [], methods):
                names = [method.name for method in methods]
                yield from block(f"do local {', '.join(names)}", methods, end="")
                members = ", ".join(f"{method} = {method}" for method in names)
                yield f"function {name}() return setmetatable({{}}, {{__index = {{{members}}}}}) end end"
            case _:
                raise unsupported(node)


def block(opening, body, end="end"):
    yield opening
    yield from statements(body)
    yield end


def translate(source):
    lines = []
    for piece in statements(mark_methods(ast.parse(source)).body):
        if isinstance(piece, int):
            lines += [[] for _ in range(piece - len(lines))]
        else:
            lines[-1].append(piece)
    return "".join(" ".join(line) + "\n" for line in lines)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for stale in folder.glob("test_*.lua"):
        stale.unlink()
    for path in Path(__file__).parent.glob("test_*.py"):
        source = model.source() if path.stem == "test_model" else path.read_text("utf-8")
        (folder / f"{path.stem}.lua").write_text(translate(source))
