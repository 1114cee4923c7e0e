"""Streams pictures into an MP4, and out of one."""

from __future__ import annotations

import contextlib
import subprocess
import tempfile
from pathlib import Path
from typing import IO, Callable, Iterator, cast

import imageio_ffmpeg
import numpy as np
from PIL import Image

from isaac_eval.outputs.video.errors import CannotFilm, VideoFailed
from isaac_eval.progress import doing
from isaac_eval.store.files import replacing

_FILE_ARGUMENTS = "-c:v libx264 -preset veryfast -crf 21 -pix_fmt yuv420p -threads 1 -movflags +faststart -f mp4"


def _ffmpeg() -> str:
    try:
        return imageio_ffmpeg.get_ffmpeg_exe()
    except RuntimeError:
        raise CannotFilm("There is no ffmpeg. On Debian or Ubuntu, run: sudo apt-get install ffmpeg") from None


@contextlib.contextmanager
def mp4(path: Path, size: tuple[int, int], frame_time: float) -> Iterator[Callable[[Image.Image], object]]:
    """Writes an MP4, and yields the function that takes each picture.

    The file appears whole when the block succeeds, or not at all. imageio-ffmpeg's own writer is not used, since it
    does not tell when ffmpeg fails, as on a full disk.
    """
    source = f"-f rawvideo -pix_fmt rgb24 -s {size[0]}x{size[1]} -r {1 / frame_time:.4f} -i -"
    even = "-vf crop=trunc(iw/2)*2:trunc(ih/2)*2 -filter_threads 1"  # H.264 takes no odd size
    with replacing(path, durable=False) as draft, tempfile.TemporaryFile() as errors:
        command = [_ffmpeg(), *f"-y -v error {source} {even} {_FILE_ARGUMENTS}".split(), f"file:{draft}"]
        try:
            encoder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=errors, stderr=errors)
        except OSError as error:
            raise CannotFilm(f"Cannot run {command[0]}: {error.strerror}. Reinstall imageio-ffmpeg.") from None
        pipe = cast(IO[bytes], encoder.stdin)
        pictures = 0

        def write(picture: Image.Image) -> None:
            nonlocal pictures
            pipe.write(picture.tobytes())
            pictures += 1

        def so_far() -> str:
            return f"Filming {path.name}: {pictures * frame_time:.1f} s of video"

        try:
            with contextlib.suppress(BrokenPipeError), doing(so_far):
                yield write
                pipe.close()
            encoder.wait()
        finally:
            encoder.kill()
            with contextlib.suppress(BrokenPipeError), encoder:
                pass  # leaving closes the pipe, and waits
        errors.seek(0)
        complaint = errors.read().decode(errors="replace").strip()
        if encoder.returncode or complaint:  # some versions exit with 0 on a full disk
            cause = complaint.splitlines()[-1] if complaint else f"ffmpeg ended with status {encoder.returncode}"
            raise VideoFailed(f"Cannot write {path}: {cause.rstrip('.')}. Check that there is room for it.")


def read_mp4(path: Path) -> Iterator[np.ndarray]:
    """Yields the pictures of an MP4, each (height, width, 3) uint8."""
    with contextlib.closing(imageio_ffmpeg.read_frames(f"file:{path}", input_params=["-threads", "1"])) as frames:
        width, height = next(frames)["size"]
        for frame in frames:
            yield np.frombuffer(frame, np.uint8).reshape(height, width, 3)
