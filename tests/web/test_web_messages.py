"""Messages name the page's controls, and none of the server's paths."""

from pathlib import Path

import pytest

from scenelogic.web.messages import MessageTranslator

TRANSLATOR = MessageTranslator(
    {"--budget": "Edit budget"}, directories=[Path("/srv/a1/trip")], user_text="/imagine/ a cat --ar 16:9"
)


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("a larger --budget may get further", "a larger “Edit budget” may get further"),
        ("it needs an editor: name one with --editor", "it needs an editor: it is set by the server's editor setting"),
        ("/srv/a1/trip/2023/1.png is damaged", "2023/1.png is damaged"),
        ("there are no images in /srv/a1/trip", "there are no images in trip"),
        ("cannot load the model /opt/models/detr (no config)", "cannot load the model detr (no config)"),
        ("a.json is not a library: `scenelogic concepts learn` makes one", "a.json is not a library"),
        ("did not check '/imagine/ a cat --ar 16:9'", "did not check '/imagine/ a cat --ar 16:9'"),
    ],
)
def test_error_is_translated(message, expected):
    assert TRANSLATOR.translate_error(message) == expected


def test_report_keeps_its_styles_and_escaping():
    page = (
        "<style>:root { --accent: red }</style><body><p>&lt;b&gt; /srv/a1/trip/1.png: raise --budget</p><b>a --v 6</b>"
    )
    expected = "<style>:root { --accent: red }</style><body><p>&lt;b&gt; 1.png: raise “Edit budget”</p><b>a --v 6</b>"
    assert TRANSLATOR.translate_html(page) == expected
