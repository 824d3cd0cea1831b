import multiprocessing

from fedmill.coordinator.siblings import Siblings


def in_process(siblings, number, work):
    def live():
        siblings.become(number)
        work()

    process = multiprocessing.get_context("fork").Process(target=live)
    process.start()
    process.join()
    assert process.exitcode == 0


def test_counts_add_up_over_processes_and_end_with_each():
    siblings = Siblings(3)
    counts = siblings.counts
    counts.add("a", 1)
    in_process(siblings, 1, lambda: counts.add("a", 10))
    in_process(siblings, 2, lambda: (counts.add("a", 100), counts.add("b", 5)))
    assert (counts["a"], counts["b"], counts["c"]) == (111, 5, 0)
    siblings.forget(2)
    assert (counts["a"], counts["b"], list(siblings.ids())) == (11, 0, [1])


def test_a_burst_that_one_process_has_used_is_gone_for_all_but_for_other_tokens():
    siblings = Siblings(2)
    bucket, other = (siblings.counts.bucket(key, rate=0.001, burst=5) for key in "ab")
    in_process(siblings, 1, lambda: bucket.take(4))
    assert bucket.take() == 0
    assert 900 < bucket.take() <= 1000
    assert other.take(50) == 0


def test_the_backlog_is_that_of_all_processes():
    siblings = Siblings(2)
    siblings.note_backlog([1, 2, 3, 4])
    in_process(siblings, 1, lambda: siblings.note_backlog([10, 0, 0, 40]))
    assert siblings.backlog() == {"sites": 11, "operators": 2, "files": 3, "parsers": 44}
