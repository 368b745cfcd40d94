"""The tools of bench/sides/tools.js, as the documented functions that TRL takes."""

from inspect import Parameter, Signature


def function_of(spec):
    def tool(**given):
        if spec["name"] != "multiply":
            raise ValueError(f"The benchmark's plan never calls {spec['name']}.")
        return str(int(given["left"]) * int(given["right"]))

    arguments = spec["parameters"]["properties"]
    lines = [f"    {name}: {argument['description']}" for name, argument in arguments.items()]
    tool.__name__ = spec["name"]
    tool.__doc__ = "\n".join([spec["description"], "", "Args:", *lines])
    tool.__annotations__ = dict.fromkeys(arguments, str)
    tool.__signature__ = Signature([Parameter(name, Parameter.KEYWORD_ONLY, annotation=str) for name in arguments])
    return tool
