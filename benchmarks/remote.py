"""The main job on a MinIO server, with and without a delay on each request: `python -m benchmarks.remote`."""

import asyncio
import multiprocessing
import os
import tempfile
from argparse import ArgumentParser
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from benchmarks.main_job import product
from benchmarks.surveys import DEFAULT_FOLDER, layer_names, survey, write_campaign
from benchmarks.timing import header, machine, measure, row
from benchmarks.variants import VARIANTS, write
from tests.support.servers import MINIO_KEYS, Bucket, free_port, minio_server, wait_for

DELAYS = (0, 0.03, 0.1)


def relay(port: int, upstream: int, delay: float) -> None:
    """A GET request is one packet, so to hold each packet from the client is to hold each request."""

    async def copy(source, target, pause):
        with closing(target), suppress(ConnectionError):
            while data := await source.read(1 << 20):
                await asyncio.sleep(pause)
                target.write(data)
                await target.drain()

    async def serve(reader, writer):
        answers, requests = await asyncio.open_connection("127.0.0.1", upstream)
        await asyncio.gather(copy(reader, requests, delay), copy(answers, writer, 0))

    async def listen():
        await (await asyncio.start_server(serve, "127.0.0.1", port)).serve_forever()

    asyncio.run(listen())


def seconds_behind(server: str, delay: float, campaign: Path, repeats: int) -> tuple[float, dict]:
    port = free_port()
    process = multiprocessing.Process(target=relay, args=(port, int(server.rpartition(":")[2]), delay), daemon=True)
    process.start()
    try:
        os.environ["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{port}"
        wait_for(f"http://127.0.0.1:{port}/minio/health/live")
        timing = measure(partial(product, campaign), repeats)
        return timing.seconds, timing.answer
    finally:
        process.kill()


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DEFAULT_FOLDER, help="where the surveys are kept")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    sharded = "shards of 4096², chunks of 512²"
    cases = {"the main job": survey(options.data, 16384), f"8192², {sharded}": write(options.data, VARIANTS[sharded])}
    os.environ |= {name.upper(): key for name, key in MINIO_KEYS.items()}
    os.environ |= {"AWS_EC2_METADATA_DISABLED": "true", "AWS_DEFAULT_REGION": "us-east-1"}
    print(machine())
    header("survey", "local disk", *(f"{delay * 1000:.0f} ms more" if delay else "S3" for delay in DELAYS))
    with tempfile.TemporaryDirectory() as folder, minio_server(Path(folder)) as server:
        for title, campaign in cases.items():
            bucket, local = Bucket(server), measure(partial(product, campaign), options.repeats)
            for name in layer_names(3, 1):
                bucket.upload(campaign.with_name(f"{name}.zarr"))
            remote = write_campaign(Path(folder), place=f"s3://{bucket.name}/")
            times, answers = zip(*(seconds_behind(server, own, remote, options.repeats) for own in DELAYS), strict=True)
            assert all(answer == local.answer for answer in answers)
            slowed = (f"{own:.2f} s, {times[0] / own:.0%} of the speed" for own in times[1:])
            row(title, f"{local.seconds:.2f} s", f"{times[0]:.2f} s", *slowed)


if __name__ == "__main__":
    main()
