"""Running a sweep: the baseline, the scheduler, the workers and the trial runner."""
