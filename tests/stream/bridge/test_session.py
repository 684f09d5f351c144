"""The bridge's conversation with a device, on a clock of the test's own."""

from collections import Counter

from gridcls.stream.bridge.session import DATA_ON, SEND_CFG2, SEND_CFG3, Session
from tests import pmus
from tests.grids import Recording

STREAM = pmus.stream_of(Recording(1), format=pmus.INT_POLAR)
(CFG2,), DATA = STREAM.configuration(), STREAM.data()


class Talk:
    def __init__(self):
        self.batches, self.dropped, self.now = [], Counter(), 0.0
        self.session = Session(7, self.batches.append, lambda reason: self.dropped.update([reason]))

    def hear(self, *frames, wait_s=0.5):
        """The commands that it sends in the time after them."""
        self.session.receive(b"".join(frames), self.now)
        commands = []
        for _ in range(round(wait_s / 0.125)):
            commands.append(self.session.tick(self.now))
            self.now += 0.125
        return [command for command in commands if command]

    def reconnect(self):
        self.session.end()
        self.session.begin(self.now)

    @property
    def published(self):
        return [(batch.configuration, batch.data) for batch in self.batches]


def streaming():
    talk = Talk()
    assert (talk.hear(), talk.hear(CFG2), talk.hear(DATA[0])) == ([SEND_CFG3], [DATA_ON], [])
    talk.batches.clear()
    return talk


def test_it_falls_back_to_frame_2_repeats_what_is_lost_and_remembers_what_worked():
    talk = Talk()
    assert talk.hear(wait_s=3) == [SEND_CFG3, SEND_CFG2]
    assert talk.hear(CFG2, wait_s=3) == [DATA_ON, DATA_ON]
    talk.reconnect()
    assert (talk.hear(), talk.hear(CFG2)) == ([SEND_CFG2], [DATA_ON])


def test_a_device_that_hangs_up_at_frame_3_is_asked_for_frame_2():
    talk, asked = Talk(), []
    for _ in range(3):
        asked += talk.hear()
        talk.reconnect()
    assert asked == [SEND_CFG3, SEND_CFG3, SEND_CFG2]


def test_every_message_starts_with_the_whole_configuration():
    talk, parts = Talk(), STREAM.configuration(3, fragment_bytes=80)
    talk.hear(DATA[0], *parts, DATA[1])
    talk.hear(DATA[2])
    assert talk.published == [(b"".join(parts), DATA[0] + DATA[1]), (b"".join(parts), DATA[2])]


def test_at_the_change_bit_frames_wait_for_the_new_scale_factors():
    talk, rescaled = streaming(), pmus.stream_of(Recording(1), format=pmus.INT_POLAR, headroom=4, changes=1)
    rescaled.pmus[0].block.values[:, 13] = 0x0400
    assert talk.hear(DATA[1], *rescaled.data()[2:5]) == [SEND_CFG2]
    talk.hear(*rescaled.configuration())
    assert talk.published == [(CFG2, DATA[1]), (*rescaled.configuration(), b"".join(rescaled.data()[2:5]))]


def test_at_another_size_it_asks_and_loses_nothing():
    talk, floats = streaming(), pmus.stream_of(Recording(1))
    assert talk.hear(*floats.data()[1:3]) == [SEND_CFG2]
    talk.hear(*floats.configuration())
    assert (talk.published, talk.dropped) == ([(*floats.configuration(), b"".join(floats.data()[1:3]))], {})


def test_without_an_answer_only_frames_that_fit_go_out():
    talk = streaming()
    talk.hear(pmus.stream_of(Recording(1)).data()[1], DATA[2], wait_s=6)
    assert (talk.published, talk.dropped) == ([(CFG2, DATA[2])], {"stale_configuration": 1})


def test_garbage_and_strangers_are_counted_and_hold_nothing_up():
    talk, stranger = streaming(), pmus.stream_of(Recording(1), idcode=8).data()[0]
    talk.hear(b"\xaa\x01\xf0\x00junk", DATA[1], stranger, DATA[2][:-1] + b"?", DATA[3])
    assert talk.published == [(CFG2, DATA[1] + DATA[3])]
    assert talk.dropped == {"too_large": 1, "other_idcode": 1, "bad_checksum": 1}


def test_only_data_ends_a_silence():
    talk = streaming()
    talk.hear(CFG2, wait_s=7)
    assert not talk.session.is_silent(talk.now)
    talk.hear(CFG2, wait_s=1)
    assert talk.session.is_silent(talk.now)
