import os

os.environ.setdefault("OMP_NUM_THREADS", "1")  # test processes run side by side

from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
