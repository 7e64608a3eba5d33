"""Vowpal Wabbit's own regression cases, run through both programs."""

import pytest

from benchmarks import vw_suite

# Every other case is a listed departure, or uses an unsupported flag.
AGREEING_CASES = """
    1 2 4 5 7 8 10 11 13 14 16 19 20 22 29 35 37 38 40 41 43 44 53 70 71 82 85 86 88 89 91 95 97 103 104
    107 112 113 119 127 128 130 131 136 137 145 146 148 152 155 160 164 166 184 185 202 245 247 248 251
    256 257 259 269 271 290 296 301 305 334 335 337 338 340 341 343 344 352 353 358 359 373 374 376 377
    400 406 407 425 449 463 464 469 470 476 479 490 491 494 497 502 506 508 509 524 530 532 533 538 539
    541 556 560 562 563 566 568 571 575 577 580 583 584 586 587 592 595 596 599 601 626 628 634 635 637
    638 640 641 646 649 653 670 671 673 674 679 680 682 683 685 707 709 710 713 716 718 721 724
"""


def test_expected_cases_agree_and_none_differs(shared_data):
    pytest.importorskip("vowpalwabbit")
    verdicts = list(vw_suite.iter_verdicts(shared_data / "vw-suite"))
    assert [verdict for verdict in verdicts if verdict.kind == "DIFFERS"] == []
    assert {verdict.case for verdict in verdicts if verdict.kind == "agrees"} == set(AGREEING_CASES.split())
