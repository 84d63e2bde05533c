# Settings for Dask workers that run segeval. Point DASK_CONFIG at this file when you start them.
distributed:
  worker:
    profile:
      # Sampling stacks takes the GIL from the threads that compute.
      enabled: false
  nanny:
    pre-spawn-environ:
      # Dask's default hands each block's buffers back to the system, to be faulted in again for the next.
      MALLOC_TRIM_THRESHOLD_: null
