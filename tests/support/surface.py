"""Everything that outside programs may rely on, as one fact a line. Run it to print them."""

import inspect

import msgspec.inspect
import typer

import fedkeys
from fedkeys.broker.protocol.messages import Envelope
from fedkeys.broker.protocol.topics import Topics
from fedkeys.cli import app
from fedkeys.config.options import SETTINGS
from fedkeys.experiments.studies import QUESTIONS

MADE_BY_USERS = ("Algorithm", "Config", "Hardware", "LocalResult", "LocalWork", "Messages", "Update")


def needs(name, needed):
    return f"{name} needs: {' '.join(sorted(needed))}".strip()


def commands():
    top = typer.main.get_command(app)
    for name, command in {"": top, **top.commands}.items():
        prefix = f"fedkeys {name}".strip()
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        yield needs(prefix, [each.name for each in command.params if each.required])
        yield from (f"{prefix} argument {number}" for number in range(1, len(arguments) + 1))
        for option in (each for each in command.params if each not in arguments):
            yield from (f"{prefix} {flag}{'' if option.is_flag else ' VALUE'}" for flag in option.opts)
    yield from (f"fedkeys experiment {name}" for name in QUESTIONS)
    for name, setting in SETTINGS.items():
        yield from (f"{name} = {word}" for word in setting.kind.words)


def calls(name, function):
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    starred = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    needed = [each.name for each in parameters if each.default is each.empty and each.kind not in starred]
    yield needs(name, needed)
    for place, each in enumerate(parameters, 1):
        by_name = any(earlier.kind is each.KEYWORD_ONLY for earlier in parameters[:place])
        yield f"{name} takes {each.name}" + ("" if by_name else f" in place {place}")


def python():
    for name in fedkeys.__all__:
        thing, name_in_full = getattr(fedkeys, name), f"fedkeys.{name}"
        yield name_in_full
        if inspect.isfunction(thing) or name in MADE_BY_USERS:
            yield from calls(name_in_full, thing)
        if inspect.isclass(thing):
            yield from (
                f"{name_in_full} is a {base.__name__}"
                for base in (dict, ValueError, RuntimeError)
                if issubclass(thing, base)
            )
            for member in {*vars(thing), *inspect.get_annotations(thing)}:
                if not member.startswith("_"):
                    yield f"{name_in_full}.{member}"
                    if inspect.isroutine(method := getattr(thing, member, None)) and callable(method):
                        yield from calls(f"{name_in_full}.{member}", method)


def fields(path, kind):
    if isinstance(kind, msgspec.inspect.StructType):
        path = f"message {kind.tag}" if kind.tag else path
        yield needs(path, [each.encode_name for each in kind.fields if each.required])
        for each in kind.fields:
            yield f"{path}.{each.encode_name}"
            if each.default is not msgspec.NODEFAULT:
                yield f"{path}.{each.encode_name} defaults to {each.default!r}"
            yield from fields(f"{path}.{each.encode_name}", each.type)
    elif isinstance(kind, msgspec.inspect.EnumType):
        yield from (f"{kind.cls.__name__.lower()} {each.value}" for each in kind.cls)
    else:
        for inner in (
            *getattr(kind, "types", ()),
            *(getattr(kind, name, None) for name in ("item_type", "value_type")),
        ):
            yield from fields(path, inner) if inner else ()


def wire():
    topics = Topics("RUN")
    for member in (getattr(topics, name) for name in dir(topics) if not name.startswith("_")):
        topic = member("PHONE") if callable(member) else member
        yield from [f"topic {topic}"] if "/" in str(topic) else []
    yield from fields("envelope", msgspec.inspect.type_info(Envelope))


def surface():
    return {*commands(), *python(), *wire()}


if __name__ == "__main__":
    print(*sorted(surface()), sep="\n")
