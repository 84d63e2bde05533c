# One image for every role: segeval, Prefect and Dask then agree on their versions.
# From the root of the clone: docker build --file deploy/Dockerfile --tag segeval .
FROM python:3.15-slim AS build
COPY . /source
RUN python -m venv /opt/segeval \
    && /opt/segeval/bin/pip install --no-cache-dir --constraint /source/constraints.txt /source

FROM python:3.15-slim
# rasterio's wheel needs libexpat.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libexpat1 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home --home-dir /state segeval
COPY --from=build /opt/segeval /opt/segeval
COPY deploy/dask.yaml /etc/dask/segeval.yaml
# Kernels are compiled on first use, for the processor at hand.
ENV PATH=/opt/segeval/bin:$PATH \
    HOME=/state \
    SEGEVAL_HOME=/state \
    NUMBA_CACHE_DIR=/state/numba \
    PYTHONUNBUFFERED=1 \
    DO_NOT_TRACK=1 \
    PREFECT_SERVER_ANALYTICS_ENABLED=false \
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY=false \
    PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT=false \
    PREFECT_SERVER_UI_STATIC_DIRECTORY=/state/prefect-ui
USER 10001:10001
WORKDIR /state
CMD ["segeval", "--help"]
