"""A space of settings, and Optuna's proposals from it."""

import json
import math
import warnings
from importlib.util import find_spec
from typing import Any

from lit_drl.errors import UsageError, in_range, missing_extra

EXAMPLE = "{model.learning_rate: {low: 1e-4, high: 1e-2, log: true}, model.hidden: [[64], [256, 256]]}"
NOT_SEARCHED = ("run_dir", "seed_everything", "config", "print_config", "help", "ckpt_path", "evaluation")
Values = dict[str, Any]


class Search:
    """`space` maps each of fit's settings to a list of choices, or to a range: `low`, `high` and maybe `log`."""

    def __init__(self, space: Any) -> None:
        if not find_spec("optuna"):
            raise missing_extra("A search", "sweep")
        if not isinstance(space, dict) or not space:
            raise UsageError(f"The search must map settings to ranges or lists, as in {EXAMPLE}.")
        self.space = {str(name): values for name, values in space.items()}
        self._distributions = {name: _distribution(name, values) for name, values in self.space.items()}

    def edges(self) -> list[Values]:
        """Each choice and each end of a range, one setting at a time."""
        return [
            {name: value}
            for name, values in self.space.items()
            for value in (values if isinstance(values, list) else (values["low"], values["high"]))
        ]

    def propose(self, history: list[tuple[Values, float | None]], seed: int) -> Values:
        """The next trial, given the earlier ones with their scores: None while unknown, and -inf for a failure."""
        import optuna

        optuna.logging.set_verbosity(optuna.logging.WARNING)
        # The study is made anew each time, so that the sweep's record is all there is to resume from.
        with warnings.catch_warnings(action="ignore"):  # Optuna calls the liar experimental
            sampler = optuna.samplers.TPESampler(seed=(seed + len(history)) % 2**32, constant_liar=True)
        study = optuna.create_study(direction="maximize", sampler=sampler)
        for values, score in history:
            state = optuna.trial.TrialState.RUNNING if score is None else optuna.trial.TrialState.COMPLETE
            params = {
                name: self.space[name].index(value) if self._is_choice(name) else value
                for name, value in values.items()
            }
            study.add_trial(
                optuna.trial.create_trial(state=state, value=score, params=params, distributions=self._distributions)
            )
        params = study.ask(self._distributions).params
        return {name: self._value(name, params[name]) for name in self.space}

    def _value(self, name: str, drawn: Any) -> Any:
        values = self.space[name]
        if self._is_choice(name):
            return values[drawn]
        if isinstance(drawn, float):  # people read these, and copy them
            return min(max(float(f"{drawn:.4g}"), values["low"]), values["high"])
        return drawn

    def _is_choice(self, name: str) -> bool:
        return isinstance(self.space[name], list)


def as_flags(values: Values) -> list[str]:
    return [f"--{name}={value if isinstance(value, str) else json.dumps(value)}" for name, value in values.items()]


def _distribution(name: str, values: Any) -> Any:
    from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

    if name.partition(".")[0] in NOT_SEARCHED:
        raise UsageError(f"A search cannot vary {name}, as trials must be run and scored alike. Take it out.")
    if isinstance(values, list) and values:
        return CategoricalDistribution(range(len(values)))  # by place, as Optuna's choices cannot be lists or maps
    if not isinstance(values, dict) or set(values) - {"log"} != {"low", "high"}:
        raise UsageError(f"The search needs a list, or low and high, for {name}. Write it as in {EXAMPLE}.")
    low, high, log = values["low"], values["high"], bool(values.get("log"))
    in_range(f"The search's high for {name}", high, in_range(f"The search's low for {name}", low, -math.inf))
    if log and low <= 0:
        raise UsageError(f"The search's range for {name} is on a log scale, so its low must be above 0.")
    return (IntDistribution if isinstance(low, int) and isinstance(high, int) else FloatDistribution)(
        low, high, log=log
    )
