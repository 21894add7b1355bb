"""Small tunings, laid out as Kernel Tuner writes its cache and its T4 output."""

import json
from itertools import product

PARAMETERS = {"block_size_x": [32, 64, 128, 256], "tile": [1, 2, 4], "layout": ["row", "col"]}


def entries():
    """Milliseconds. Large tiles are slow, one configuration fails, and two are left out."""
    for x, tile, layout in product(*PARAMETERS.values()):
        entry = {"block_size_x": x, "tile": tile, "layout": layout}
        time = (3.0 if tile == 4 else 1.0) + x / 10_000 + (layout == "col") / 1000
        if (x, tile, layout) == (128, 4, "col"):
            yield entry | {"time": "CompilationFailedConfig"}
        elif x * tile <= 512:
            yield entry | {"time": time, "times": [time * 0.99, time * 1.01]}


def stopped_cache(listed=None, parameters=PARAMETERS, **header):
    """Each entry is appended with its comma, and only a tuning that ends closes the braces."""
    start = {"device_name": "Test GPU", "kernel_name": "blur", "problem_size": [64, 64]}
    start |= {"tune_params_keys": list(parameters), "tune_params": parameters, **header}
    text = json.dumps(start | {"cache": {}}, indent="")[:-3]
    for entry in entries() if listed is None else listed:
        key = ",".join(str(entry.get(name)) for name in parameters)
        text += f"\n{json.dumps(key)}: {json.dumps(entry)},"
    return text


def cache(*arguments, **header):
    return stopped_cache(*arguments, **header)[:-1] + "}\n}"


def result(entry, unit="", objective="time"):
    return {
        "configuration": {name: entry[name] for name in PARAMETERS},
        "times": {"compilation": 900.0, "runtimes": entry.get("times", [])},
        "invalidity": "compile" if isinstance(entry["time"], str) else "correct",
        "correctness": 1,
        "measurements": [{"name": objective, "value": entry["time"], "unit": unit}],
        "objectives": [objective],
    }


def t4(results=None, timeunit="miliseconds", indent=None):
    metadata = {"metadata": {"timeunit": timeunit}} if timeunit else {}
    results = list(map(result, entries())) if results is None else results
    return json.dumps(metadata | {"results": results, "schema_version": "1.0.0"}, indent=indent)
