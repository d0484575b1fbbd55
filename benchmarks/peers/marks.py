"""What the peers' scripts share. Each takes LIBRARY WORKLOAD FRAMES THREADS, and prints [frames, seconds] marks."""

import json
import sys
import time

LONGEST = 12  # seconds, after the first collections


class Marks(list):
    def add(self, frames):
        """Returns whether there is time for more."""
        self.append((frames, time.perf_counter()))
        return len(self) < 6 or self[-1][1] - self[3][1] < LONGEST


def main(run):
    import torch

    library, workload, frames, threads = sys.argv[1:]
    torch.set_num_threads(int(threads))
    run(library, workload, int(frames), marks := Marks())
    print(f"\n{json.dumps(marks)}")
