"""Random values that depend on a key or a time alone, so that any step can be simulated first."""

import numpy as np


def uniform(keys: np.ndarray) -> np.ndarray:
    """A number in [0, 1) that depends on the key alone: SplitMix64's mixing function."""
    bits = keys.astype(np.uint64) * 0x9E3779B97F4A7C15
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB
    return (bits >> 11) / 2**53


def episode_share(steps: np.ndarray, salt: np.ndarray, every: float, length: float) -> np.ndarray:
    """(steps, salts): the share of each step that lies in an episode.

    Each salt has one episode of `length` steps, at a random time in each `every` steps.
    """
    number, into = np.divmod(np.stack([steps, steps + 1])[..., None], every)
    rounds, round_of = np.unique(number[..., 0].astype(np.int64), return_inverse=True)
    begins = ((every - length) * uniform(salt + rounds[:, None]))[round_of]
    passed = (into - begins).clip(0, length)
    return ((number[1] - number[0]) * length + passed[1] - passed[0]).round(6)


class Waves:
    """Smooth random processes of mean zero, each a sum of sinusoids as in Jakes' fading model.

    With `averaged_s`, each value is the process's average over that many seconds.
    """

    def __init__(
        self,
        rng: np.random.Generator,
        count: int,
        hertz: tuple[float, float],
        deviation: float,
        averaged_s: float = 0,
    ) -> None:
        self._hertz = rng.uniform(*hertz, (4, count))
        self._phase = rng.random((4, count))
        self._amplitude = deviation / 2**0.5
        self._gain = np.sinc(self._hertz * averaged_s).astype(np.float32)
        kept = np.sinc(np.linspace(*hertz, 200) * averaged_s) ** 2
        self.hidden_variance = deviation**2 * float(1 - kept.mean())  # what averaging removes

    def __call__(self, seconds: np.ndarray, which: np.ndarray | None = None) -> np.ndarray:
        """All processes at each of `seconds` (n, 1), or process `which[i]` at `seconds[i]`."""
        hertz, phase, gain = (
            values[:, None] if which is None else values.take(which, axis=1)
            for values in (self._hertz, self._phase, self._gain)
        )
        turns = hertz * seconds + phase
        angle = (2 * np.pi * (turns - np.floor(turns))).astype(np.float32)
        return self._amplitude * (gain * np.sin(angle)).sum(axis=0, dtype=float)
