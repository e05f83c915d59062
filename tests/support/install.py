"""What the tests of install share."""

ANSWER = "import mine\ndef test_answer():\n    assert mine.ANSWER == 42\n"
