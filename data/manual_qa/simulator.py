"""A simulated PS-30, which runs a script by the manual's rules."""

from typing import Any

SETTINGS = {"VOLT": ("volts", 30), "CURR": ("amps", 5), "OVP": ("ovp", 33)}


def run(output: str, state: dict[str, Any]) -> tuple[bool, str]:
    """Whether the script runs with no fault and leaves the supply in `state`, and why not."""
    supply: dict[str, Any] = {"volts": 0, "amps": None, "ovp": 33, "on": False, "seconds_on": 0}
    for number, line in enumerate(output.splitlines(), 1):
        if line.strip() and (fault := _execute(supply, line) or _fault(supply)):
            return False, f"line {number}, {line.strip()}: {fault}"
    wrong = [
        f"{key} is {supply[key]}, expected {value}" for key, value in state.items() if supply[key] != value
    ]
    return not wrong, "; ".join(wrong)


def _execute(supply: dict[str, Any], line: str) -> str | None:
    match line.upper().split():
        case ["OUT", "ON" | "OFF" as position]:
            supply["on"] = position == "ON"
        case ["WAIT", value] if value.replace(".", "", 1).isdecimal():
            supply["seconds_on"] += float(value) * supply["on"]
        case [command, value] if command in SETTINGS and value.replace(".", "", 1).isdecimal():
            key, most = SETTINGS[command]
            if float(value) > most:
                return f"the most is {most}"
            supply[key] = float(value)
        case _:
            return "not a command"
    return None


def _fault(supply: dict[str, Any]) -> str | None:
    if not supply["on"]:
        return None
    if supply["amps"] is None:
        return "the output is on with no current limit"
    if supply["volts"] >= supply["ovp"]:
        return "over-voltage protection tripped"
    if supply["volts"] * supply["amps"] > 120:
        return "the settings allow more than 120 W"
    return None
