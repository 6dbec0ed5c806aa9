import os
import resource
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import soundfile
from support import encode, noise

import hmmusic
from hmmusic.audio import AudioError


def tone(seconds, sr):
    return 0.5 * np.sin(2 * np.pi * 440 * np.arange(int(seconds * sr)) / sr)


def assert_is_the_tone(samples, seconds):
    assert samples.dtype == np.float32
    assert len(samples) / 22050 == pytest.approx(seconds, abs=0.2)
    assert abs(np.fft.rfft(samples)).argmax() * 22050 / len(samples) == pytest.approx(440, abs=1)
    assert samples.std() == pytest.approx(0.5 / 2**0.5, rel=0.1)


def test_awkward_files(reference):
    for row in pd.read_csv(reference / "awkward-audio/expected.csv").itertuples():
        path = reference / "awkward-audio" / row.file
        if row.outcome.startswith("error"):
            with pytest.raises(AudioError) as error:
                hmmusic.load_audio(path)
            assert row.file in str(error.value)
            assert row.outcome.split("says that it ")[1] in str(error.value)
        else:
            assert len(hmmusic.load_audio(path)) / 22050 == pytest.approx(row.seconds, rel=0.01)


@pytest.mark.parametrize(
    ("codec", "container", "sr", "layout"),
    [
        ("pcm_u8", "wav", 8000, "mono"),
        ("pcm_s24le", "wav", 192000, "stereo"),
        ("pcm_f64le", "wav", 22050, "7.1"),
        ("pcm_s16be", "aiff", 11025, "5.1"),
        ("pcm_mulaw", "au", 8000, "mono"),
        ("flac", "flac", 96000, "7.1"),
        ("alac", "ipod", 44100, "stereo"),
        ("aac", "adts", 48000, "stereo"),
        ("libmp3lame", "mp3", 32000, "stereo"),
        ("libopus", "ogg", 48000, "stereo"),
        ("wmav2", "asf", 44100, "stereo"),
        ("wavpack", "wv", 44100, "mono"),
    ],
)
@pytest.mark.parametrize("name", ["no ending", "wrong.mp3", "100%d.jpg", "wrong.raw"])
def test_any_format_has_its_pitch_and_level(tmp_path, codec, container, sr, layout, name):
    path = encode(tmp_path / "x", tone(3, sr), sr, codec, container, layout)
    assert_is_the_tone(hmmusic.load_audio(path.rename(tmp_path / name)), 3)


@pytest.mark.parametrize("channels", [2, 3, 9, 24])
def test_mono_is_the_mean_of_the_channels(tmp_path, rng, channels):
    data = rng.uniform(-1, 1, (50_000, channels))
    soundfile.write(tmp_path / "x.wav", data, 22050, "FLOAT")
    np.testing.assert_allclose(hmmusic.load_audio(tmp_path / "x.wav"), data.mean(axis=1), atol=1e-6)


def test_joined_files_may_change_rate_and_channels(tmp_path):
    first = encode(tmp_path / "a.mp3", tone(3, 44100), 44100, "libmp3lame", layout="stereo")
    second = encode(tmp_path / "b.mp3", tone(4, 32000), 32000, "libmp3lame")
    (tmp_path / "both.mp3").write_bytes(first.read_bytes() + second.read_bytes())
    assert_is_the_tone(hmmusic.load_audio(tmp_path / "both.mp3"), 7)


@pytest.mark.parametrize("ending", ["mp3", "flac", "wav", "aiff"])
def test_a_file_cut_short_is_refused(tmp_path, ending):
    path = tmp_path / f"x.{ending}"
    soundfile.write(path, noise(0, 10, 22050), 22050)
    assert len(hmmusic.load_audio(path)) / 22050 == pytest.approx(10, abs=0.1)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(AudioError, match="cut short"):
        hmmusic.load_audio(path)


def test_samples_stay_in_range_and_are_numbers(tmp_path):
    soundfile.write(tmp_path / "x.wav", 3 * tone(1, 8000), 8000, "FLOAT")
    assert abs(hmmusic.load_audio(tmp_path / "x.wav")).max() == 1
    soundfile.write(tmp_path / "x.wav", np.nan * tone(1, 8000), 8000, "FLOAT")
    with pytest.raises(AudioError, match="not numbers"):
        hmmusic.load_audio(tmp_path / "x.wav")


def test_a_name_is_only_a_local_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    soundfile.write("real.wav", tone(1, 8000), 8000)
    for name in ("concat:real.wav|real.wav", "file:real.wav"):
        with pytest.raises(AudioError, match="does not exist"):
            hmmusic.load_audio(name)
    assert_is_the_tone(hmmusic.load_audio(os.link("real.wav", "pipe:0") or "pipe:0"), 1)
    os.mkfifo("fifo.mp3")
    with pytest.raises(AudioError, match="is not a file"):
        hmmusic.load_audio("fifo.mp3")


@pytest.mark.parametrize("name", ["list.mp3", "list.m3u8"])
@pytest.mark.parametrize(
    "text",
    [
        "ffconcat version 1.0\nfile real.mp3\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\n{}/real.mp3\n#EXT-X-ENDLIST\n",
    ],
)
def test_a_playlist_in_disguise_is_not_followed(tmp_path, name, text):
    encode(tmp_path / "real.mp3", tone(3, 32000), 32000, "libmp3lame")
    (tmp_path / name).write_text(text.format(tmp_path))
    with pytest.raises(AudioError, match=name):
        hmmusic.load_audio(tmp_path / name)


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits on a process")
def test_seven_hours_are_refused_under_a_cap(tmp_path):
    soundfile.write(tmp_path / "long.wav", np.zeros(7 * 3600 * 10), 10)  # 2.2 GB at 22,050 Hz

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (600 << 20,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))

    code = "import hmmusic, sys; hmmusic.load_audio(sys.argv[1])"
    result = subprocess.run(
        [sys.executable, "-c", code, tmp_path / "long.wav"],
        preexec_fn=cap,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    assert "long.wav is longer than the limit of 6 hours" in result.stderr


def test_the_limit_holds_when_no_header_gives_the_length(tmp_path, monkeypatch):
    path = encode(tmp_path / "x.aac", tone(8, 16000), 16000, "aac", "adts")
    monkeypatch.setattr("hmmusic.audio.MAX_HOURS", 0.001)
    with pytest.raises(AudioError, match="longer than the limit"):
        hmmusic.load_audio(path)


@pytest.mark.parametrize("name", ["x.mp3", "x"])
def test_an_mp3_behind_megabytes_of_tag(tmp_path, name):
    sound = encode(tmp_path / "plain.mp3", tone(3, 32000), 32000, "libmp3lame").read_bytes()
    (tmp_path / name).write_bytes(b"ID3\3\0\0\2\0\0\0" + bytes(2 << 21) + sound)
    assert_is_the_tone(hmmusic.load_audio(tmp_path / name), 3)
