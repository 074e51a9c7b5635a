from pathlib import Path

import pytest

from ode.errors import UserError
from ode.ingest.messages import BSM, SPAT
from ode.settings.receivers import Receiver, ReceiverSettings
from ode.settings.uploads import UploadSettings


@pytest.fixture
def load(monkeypatch):
    def load(settings, **variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        return settings.load()

    return load


def test_the_receivers_are_upstreams_on_loopback(load):
    settings = load(ReceiverSettings, ODE_RECEIVERS_BSM_RECEIVERPORT="", ODE_RECEIVERS_BSM_BUFFERSIZE="500")
    assert settings.ode_udp_host == "127.0.0.1"
    assert {each.port: each.expected and each.expected.name for each in settings.receivers()} == {
        46800: "BSM", 47900: "TIM", 44900: "SSM", 44910: "SPAT", 44920: "MAP", 44930: "SRM",
        44940: "PSM", 44950: "SDSM", 44960: "RTCM", 44970: "RSM", 44990: None,
    }  # fmt: skip


@pytest.mark.parametrize("name", ["ODE_RECEIVERS_BSM_RECEIVERPORT", "ODE_RECEIVERS_BSM_RECEIVER_PORT"])
def test_a_port_is_set_by_either_of_springs_spellings(load, name):
    assert Receiver(5000, BSM) in load(ReceiverSettings, **{name: "5000"}).receivers()


def test_port_mapped_sources_may_be_json(load):
    sources = '[{"port": 5001, "type": "spat", "origin-ip": "10.0.0.7", "intersection-name": "Main"}]'
    receivers = load(ReceiverSettings, ODE_PORT_MAPPED_INGEST_SOURCES=sources).receivers()
    assert receivers[-1] == Receiver(5001, SPAT, "10.0.0.7")


@pytest.mark.parametrize(
    ("start", "origin"), [("ODE_PORT_MAPPED_INGEST", "ORIGIN_IP"), ("ODE_PORTMAPPEDINGEST", "ORIGINIP")]
)
def test_fault_13_a_port_mapped_source_of_type_generic_takes_any_type(load, start, origin):
    members = {"PORT": "5001", "TYPE": "Generic", origin: "10.0.0.7", "INTERSECTIONID": "7"}
    settings = load(ReceiverSettings, **{f"{start}_SOURCES_0_{name}": value for name, value in members.items()})
    assert settings.receivers()[-1] == Receiver(5001, None, "10.0.0.7")


@pytest.mark.parametrize(
    ("settings", "name", "value", "message"),
    [
        (ReceiverSettings, "ODE_RECEIVERS_MAP_RECEIVER_PORT", "70000", "ODE_RECEIVERS_MAP_RECEIVER_PORT: .*65535"),
        (ReceiverSettings, "ODE_RECEIVERS_MAP_RECEIVER_PORT", "46800", "port 46800 is given to 2 receivers"),
        (ReceiverSettings, "ODE_PORT_MAPPED_INGEST_SOURCES_0_PORT", "5001", "SOURCES: .*port, type and origin-ip"),
        (ReceiverSettings, "ODE_PORT_MAPPED_INGEST_SOURCES", "5001=SPAT", "SOURCES: .*JSON"),
        (
            ReceiverSettings,
            "ODE_PORT_MAPPED_INGEST_SOURCES",
            '[{"port": 1, "type": "EVA", "origin-ip": "::1"}]',
            "'EVA' is not one of BSM",
        ),
        (UploadSettings, "ODE_FILEIMPORTER_BACKUPDIR", "bsmlog/done", "outside the watched folder"),
        (UploadSettings, "ODE_UPLOAD_MAX_FILE_SIZE", "big", "ODE_UPLOAD_MAX_FILE_SIZE"),
    ],
)
def test_a_wrong_setting_is_named(load, settings, name, value, message):
    with pytest.raises(UserError, match=message):
        load(settings, **{name: value})


def test_uploads_are_in_the_data_folder_and_expire_unless_the_root_is_the_operators(load):
    ours = load(UploadSettings, ODE_DATA_DIR="/data", ODE_UPLOAD_MAX_FILE_SIZE="2MB")
    assert (ours.watched, ours.keep_days, ours.ode_upload_max_file_size) == (Path("/data/uploads/bsmlog"), 30, 2**21)
    theirs = load(UploadSettings, ODE_FILEIMPORTER_UPLOADLOCATIONROOT="/home/uploads")
    assert (theirs.backup, theirs.keep_days) == (Path("/home/uploads/backup"), None)
