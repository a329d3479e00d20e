"""Prints the flags of `vllm serve`, read from vLLM's source without importing it, which would need a GPU build.

To follow another release: pip download --no-deps vllm==VERSION, unzip the wheel, and run
python list_flags.py FOLDER/vllm | tee vllm_stand_in/flags.json > ../../settings/internal/vllmargs/flags.json
"""

import ast
import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Flag = dict[str, Any]
# These flags accept suffixes, as in 8k. vLLM lists them by name, so their types don't show it.
WITH_SUFFIXES = {
    "max_num_batched_tokens",
    "max_num_scheduled_tokens",
    "kv_cache_memory_bytes",
    "safetensors_prefetch_block_size",
    "max_num_queued_tokens",
}
# vLLM adjusts these flags after it has derived them from their types.
SPECIAL: dict[str, Flag] = {
    "--max-model-len": {"type": "length", "nullable": True},
    "--allowed-origins": {"type": "json"},
    "--allowed-methods": {"type": "json"},
    "--allowed-headers": {"type": "json"},
    "--middleware": {"type": "str"},
    "--collect-detailed-traces": {"type": "str", "nargs": "+"},
}
# Each of these flags takes a name that a package registers, or that a plugin adds.
REGISTERS = {"--tool-call-parser": "tool_parsers", "--reasoning-parser": "reasoning"}


class Source:
    def __init__(self, package: Path) -> None:
        self.engine = ast.parse((package / "engine/arg_utils.py").read_text())
        self.frontend = ast.parse((package / "entrypoints/launchers/cli_args.py").read_text())
        others = [*sorted((package / "config").glob("*.py")), package / "entrypoints/chat_utils.py"]
        self.classes: dict[str, ast.ClassDef] = {}
        self.aliases: dict[str, ast.expr] = {}
        for module in [self.frontend, *(ast.parse(path.read_text()) for path in others)]:
            for node in module.body:
                match node:
                    case ast.ClassDef(name=name):
                        self.classes[name] = node
                    case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                        self.aliases[name] = value

    def fields(self, class_name: str) -> dict[str, ast.AnnAssign]:
        body = self.classes[class_name].body
        return {ast.unparse(node.target): node for node in body if isinstance(node, ast.AnnAssign)}

    def alternatives(self, hint: ast.expr) -> Iterator[ast.expr]:
        match hint:
            case ast.BinOp(left, _, right):
                yield from self.alternatives(left)
                yield from self.alternatives(right)
            case ast.Subscript(ast.Name("Annotated"), ast.Tuple([inner, *_])):
                yield from self.alternatives(inner)
            case ast.Subscript(ast.Name("SkipValidation"), inner):
                yield from self.alternatives(inner)
            case ast.Name(name) if name in self.aliases:
                yield from self.alternatives(self.aliases[name])
            case _:
                yield hint

    def choices(self, literal: ast.expr) -> list[Any]:
        match literal:
            case ast.Constant(value):
                return [value]
            case ast.Name(name):
                return self.choices(self.aliases[name])
            case ast.Subscript(_, inner):
                return self.choices(inner)
            case ast.Tuple(parts) | ast.List(parts):
                return [value for part in parts for value in self.choices(part)]
            # vLLM builds one list by appending the current device's name to a literal.
            case ast.BinOp(left):
                return [*self.choices(left), "cuda"]
        raise ValueError(f"can't read the choices in {ast.unparse(literal)}")

    def from_field(self, field: ast.AnnAssign) -> Flag:
        hints = {ast.unparse(hint).partition("[")[0]: hint for hint in self.alternatives(field.annotation)}
        flag: Flag = {"type": "str"}
        if hints.keys() == {"bool", "str", "None"}:
            return flag | {"nargs": "?"}
        if "bool" in hints:
            return {"type": "switch"}
        if any(name.endswith(("Config", "Args")) for name in hints) and "str" not in hints:
            flag["type"] = "json"
            # vLLM refuses a key that the config class lacks. Inherited fields are not followed.
            for name in hints.keys() & self.classes.keys():
                if not self.classes[name].bases:
                    flag["keys"] = sorted(self.fields(name))
        elif "Literal" in hints:
            if "str" not in hints and not any(name.endswith("Methods") for name in hints):
                flag["choices"] = self.choices(hints["Literal"])
                flag["type"] = type(flag["choices"][0]).__name__
        elif hints.keys() & {"list", "set", "tuple"}:
            flag["nargs"] = "+"
        elif "int" in hints:
            flag["type"] = "size" if ast.unparse(field.target) in WITH_SUFFIXES else "int"
        elif "float" in hints:
            flag["type"] = "float"
        elif hints.keys() - {"None"} == {"dict"}:
            flag["type"] = "json"
        if flag["type"] in ("int", "size", "float") and isinstance(field.value, ast.Call):
            for bound in field.value.keywords:
                if bound.arg in ("gt", "ge", "lt", "le"):
                    flag[bound.arg] = ast.literal_eval(bound.value)
        return flag | ({"nullable": True} if "None" in hints else {})

    def from_call(self, call: ast.Call, classes: dict[str, str]) -> Flag:
        """An add_argument call either unpacks the options of a config class's field with **, or lists its own."""
        if spread := re.search(r"\*\*(\w+)\['(\w+)'\]", ast.unparse(call)):
            return self.from_field(self.fields(classes[spread[1]])[spread[2]])
        given = {keyword.arg: keyword.value for keyword in call.keywords}
        if "action" in given:
            return {"type": "switch" if "Optional" in ast.unparse(given["action"]) else "on"}
        flag: Flag = {"type": "int" if "type" in given and ast.unparse(given["type"]) == "int" else "str"}
        return flag | ({"choices": self.choices(given["choices"])} if "choices" in given else {})

    def flags(self) -> Iterator[tuple[list[str], Flag]]:
        for class_name in ("BaseFrontendArgs", "FrontendArgs"):
            for name, field in self.fields(class_name).items():
                yield ["--" + name.replace("_", "-")], self.from_field(field)
        classes = dict(re.findall(r"(\w+) = get_kwargs\((\w+)\)", ast.unparse(self.engine)))
        for node in [*ast.walk(self.frontend), *ast.walk(self.engine)]:
            match node:
                case ast.Call(ast.Attribute(_, "add_argument"), [ast.Constant(str(name)), *_]) if name[0] == "-":
                    yield [ast.literal_eval(name) for name in node.args], self.from_call(node, classes)


def registered_names(package: Path) -> list[str]:
    for node in ast.parse((package / "__init__.py").read_text()).body:
        match node:
            case ast.Assign([ast.Name(name)], value) if name.endswith("_TO_REGISTER"):
                return sorted(ast.literal_eval(value))
    raise ValueError(f"{package} registers nothing")


if __name__ == "__main__":
    found = {" ".join(names): SPECIAL.get(names[0], flag) for names, flag in Source(Path(sys.argv[1])).flags()}
    for flag_name, folder in REGISTERS.items():
        found[flag_name]["registered"] = registered_names(Path(sys.argv[1], folder))
    print("{\n" + ",\n".join(f"  {json.dumps(name)}: {json.dumps(found[name])}" for name in sorted(found)) + "\n}")
