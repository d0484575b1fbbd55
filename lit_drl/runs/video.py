"""Recording an episode."""

import os
from contextlib import closing
from pathlib import Path

from lit_drl.acting.policy import Policy
from lit_drl.envs.batch import LocalEnvs
from lit_drl.envs.recipe import EnvRecipe
from lit_drl.errors import UsageError, missing_extra
from lit_drl.runs.evaluation import seeded_play


def record_video(policy: Policy, recipe: EnvRecipe, path: Path, seed: int, stochastic: bool) -> None:
    """Writes the episode of `seed` to `path`, picture by picture."""
    if path.suffix.lower() not in (".mp4", ".gif"):
        raise UsageError(f"The video '{path}' must end in .mp4 or .gif.")
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    try:
        import imageio.v2 as imageio
        import imageio_ffmpeg  # noqa: F401
    except ImportError as error:
        raise missing_extra("Recording a video", "video") from error

    with closing(LocalEnvs(lambda: recipe.make("rgb_array"), 1)) as envs:
        (env,) = envs.envs
        try:
            picture = env.render() if env.render_mode == "rgb_array" else None
        except Exception as error:
            raise UsageError(
                f"{recipe.name} cannot render: {error}. Without a display, MuJoCo needs MUJOCO_GL=egl or osmesa."
            ) from error
        if picture is None:
            raise UsageError(f"{recipe.name} gives no picture. A video needs its render_mode='rgb_array'.")
        fps = env.metadata.get("render_fps", 30)
        options = {"duration": 1000 / fps} if path.suffix.lower() == ".gif" else {"fps": fps, "macro_block_size": 2}
        path.parent.mkdir(parents=True, exist_ok=True)
        with imageio.get_writer(path, mode="I", **options) as writer:
            seeded_play(policy, envs, recipe, 1, seed, stochastic, lambda: writer.append_data(env.render()))
