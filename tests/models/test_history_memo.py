import random

from vagus.events import Reply
from vagus.models.history_memo import HistoryMemo
from vagus.models.model import UserTurn
from vagus.models.remote import _alternate_roles


def test_histories_that_grow_shrink_and_take_turns_convert_as_they_would_afresh():
    chance, memo, histories = random.Random(1), HistoryMemo(), [(), (), ()]
    for number in range(600):
        which = chance.randrange(3)
        history = histories[which]
        if chance.random() < 0.1:
            history = history[chance.randint(0, 2) : chance.randint(0, len(history))]
        new = chance.choice([UserTurn(f"u{number}"), Reply(f"r{number}"), Reply("")])
        history = histories[which] = (*history, new)
        assert memo.convert(history, _alternate_roles) == tuple(_alternate_roles(history))


def test_only_the_last_exchanges_are_converted_again():
    memo, history, counts = HistoryMemo(), (), []

    def counting(messages):
        counts.append(len(messages))
        return messages

    for number in range(50):
        history += (Reply(f"r{number}"), UserTurn("u"))
        memo.convert(history, counting)
    assert max(counts) == 2
    memo.convert(history, counting, "another variant")
    assert max(counts) == 98
