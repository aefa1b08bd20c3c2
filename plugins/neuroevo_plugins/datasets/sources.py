"""Where the benchmark files are published, and how to get a verified copy of one."""

import ftplib
import gzip
import os
import zipfile
import zlib
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import neuroevo as ne

DAISY = "ftp.esat.kuleuven.be/pub/SISTA/data"
WIGREN = "http://www.it.uu.se/research/publications/reports/2010-020/NonlinearData.zip"
KTH = "http://www.ee.kth.se/~hjalmars/ifac_tc11_benchmarks"
DRIVE = "https://docs.google.com/uc?export=download&id="
EMPS = f"{DRIVE}1zwoXYa9-3f8NQ0ohzmjpF7UxbNgRTHkS"


class Source(NamedTuple):
    """The hash of a file once it is unpacked, and the addresses to try in order."""

    sha256: str
    urls: tuple[str, ...]


def _daisy(path: str) -> tuple[str, ...]:
    """HTTPS first, as company proxies block FTP."""
    return tuple(f"{scheme}://{DAISY}/{path}.gz" for scheme in ("https", "ftp"))


SOURCES = {
    "exchanger.dat": Source(
        "cfb5a447fb573f87de33760e156cbf5da1f9802ae8a03a1b3c39ce8eb656fa6c", _daisy("process_industry/exchanger.dat")
    ),
    "dryer.dat": Source(
        "adcb2f5a1d9e174d08dd49f7f037626745b5e69cbda0bc1e8dca2a7c687d4538", _daisy("mechanical/dryer.dat")
    ),
    "thermic_res_wall.dat": Source(
        "b9fb76c775ede37958a71d1c584410fc4352e5ac64ca541e0cc926797e1ab7c1", _daisy("thermic/thermic_res_wall.dat")
    ),
    "robot_arm.dat": Source(
        "4ee167a8a28ce0da868d1b42f6a2fe0c456ea0e56b60c70915bf6d4a2a933635", _daisy("mechanical/robot_arm.dat")
    ),
    "cstr.dat": Source(
        "0ffdda8a1b962d377dc34371be105bd9dcaef7fcca40554e666841efeec6b84d", _daisy("process_industry/cstr.dat")
    ),
    "steamgen.dat": Source(
        "7f1e66031197c9502c7c7583b313b6349b7da678644410f4902d18b743eabc23", _daisy("process_industry/steamgen.dat")
    ),
    "CD_player_arm.dat": Source(
        "a2ef4bf51c3102487a0690c7a68d97f3b1966cd07319580011a97fc0af904eaa", _daisy("mechanical/CD_player_arm.dat")
    ),
    "Tank1.mat": Source(
        "def34c70b239f7d5e9e2228e957a6dfdbb909340941db8f84b23686a17fd3133",
        (f"https://web.archive.org/web/20210117142533id_/{WIGREN}", WIGREN),
    ),
    "SNLS80mV.mat": Source(
        "5c7413a52255af0cb4e2f93fb6903beb92b08965ba1e6ad0a6ffedfed8477ed4",
        (f"{DRIVE}17iS-6oBUUgrmiAcrZoG9S5sOaljZnDSy",),
    ),
    "dataBenchmark.mat": Source(
        "cb2f88d4388be4d3f2a24c6402fba804976aac5f2e1f26cda59ea0a38d016eab",
        (
            "https://data.4tu.nl/file/d4810b78-6cdd-48fe-8950-9bd601e5f47f/3b697e42-01a4-4979-a370-813a456c36f5",
            f"{DRIVE}1HnQf_gu0g_UlggoBqy2s34l9YJiFdN01",
        ),
    ),
    "WienerHammerBenchMark.mat": Source(
        "096e6128687efb664d146d28fc17db4c5a94f247c4b3a2e451319be1efb25ae2",
        (f"{KTH}/2009_wienerhammerstein/WienerHammerBenchMark.mat",),
    ),
    "DATA_EMPS.mat": Source("6cf6814ae14618795da0101aae2bb97ff0c6351b0501b5492751b02b07facf7e", (EMPS,)),
    "DATA_EMPS_PULSES.mat": Source("0eab75bb1f6b16228ee78791343a88bf9bfd9a51036ac9807d7b5fc11c0e1704", (EMPS,)),
    "DATAUNIF.csv": Source(
        "9114f637f22ca826f03f066270cf68bd8cad686739a7fa4b471c14ccdbf66889",
        ("https://uu.diva-portal.org/smash/get/diva2:1165531/FULLTEXT01.zip",),
    ),
}


def fetch(file: str) -> Path:
    """The path of `file`: in NEUROEVO_DATA_DIR if it is there, or else in the cache, after a download."""
    import pooch  # Listing the datasets should not pay for this import.

    sha256, urls = SOURCES[file]
    folder = os.environ.get("NEUROEVO_DATA_DIR")
    if folder and (local := Path(folder, file).expanduser()).is_file():
        if pooch.file_hash(str(local)) != sha256:
            raise ne.InputError(
                f"{local} is not the published file: its SHA-256 should be {sha256}. "
                f"Replace it with the one from {urls[0]}."
            )
        return local

    def download(url: str, target: str, _: object) -> None:
        # Unpacking as part of the download lets pooch check and cache the file whose hash is known.
        downloader = pooch.FTPDownloader if url.startswith("ftp:") else pooch.HTTPDownloader
        downloader(timeout=30)(url, target, None)
        Path(target).write_bytes(_unpack(Path(target), url, file))

    cache = pooch.os_cache("neuroevo")
    failures = []
    for url in urls:
        try:
            return Path(pooch.retrieve(url, sha256, fname=file, path=cache, downloader=download))
        except (OSError, EOFError, ftplib.Error, ValueError, zipfile.BadZipFile, zlib.error) as error:
            failures.append(f"{url}: {error}")
    raise ne.InputError(
        f"{file} could not be downloaded. Get it from {urls[0]}, unpack it if it is an archive, and put "
        f"{file} in {folder or cache}, or in a folder that NEUROEVO_DATA_DIR names. "
        f"Tried {'; '.join(failures)}"
    )


def _unpack(download: Path, url: str, file: str) -> bytes:
    if url.endswith(".gz"):
        return gzip.decompress(download.read_bytes())
    if zipfile.is_zipfile(download):
        with zipfile.ZipFile(download) as archive:
            for member in archive.namelist():
                if PurePosixPath(member).name.lower() == file.lower():
                    return archive.read(member)
    return download.read_bytes()
