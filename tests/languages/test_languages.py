import re

import pytest

from polyroute import UserError, extract_answer
from polyroute.languages import (
    FOLDER_VARIABLE,
    get_language,
    get_prompts,
    known_languages,
    language_code,
    selects,
    spelling_in,
    warn_of_missing_cues,
)
from polyroute.languages.detection import detect
from polyroute.languages.phrases import every_language, lower, phrases
from polyroute.tasks import Reading, Task, base, get_task

GLOBAL_MMLU = (
    "am ar bn cs de el en es fa fil fr ha he hi id ig it ja ko ky lt mg ms ne nl ny pl pt ro ru si sn so sr "
    "sv sw te tr uk vi yo zh"
)


@pytest.fixture
def own_files(tmp_path, monkeypatch):
    """The folder of a user's language files, which are read on the next look-up."""
    monkeypatch.setenv(FOLDER_VARIABLE, str(tmp_path))
    known_languages.cache_clear(), get_language.cache_clear()
    yield tmp_path
    known_languages.cache_clear(), get_language.cache_clear()


@pytest.mark.parametrize(
    ("code", "spellings"),
    {
        "sw": ["swa", "swh_Latn", "SW_KE", "Swahili", "Kiswahili"],
        "zh": ["ZH_CN", "zho_Hans", "cmn", "Chinese (Simplified)"],
        "zh-hant": ["zho_Hant", "Traditional Chinese"],
        "pt-br": ["PT_BR", "por_Latn_BR", "Portuguese (Brazil)"],
        "fil": ["tl", "tgl_Latn"],
        "hi-latn": ["hin_Latn"],
        "tw": ["twi"],
        "ko": ["kor_Hang"],
        "ps": ["pbt_Arab"],
        "xx-own1": ["XX_own1"],
    }.items(),
)
def test_each_spelling_gives_the_one_code(code, spellings):
    assert {language_code(spelling) for spelling in [code, *spellings]} == {code}


@pytest.mark.parametrize("text", ["", "English literature", "French (old)", "12"])
def test_what_names_no_language_is_refused(text):
    with pytest.raises(UserError, match="not a language code"):
        language_code(text)


def test_a_language_selects_its_varieties_and_old_spellings():
    stored = ["zh", "zh-cn", "zh-tw", "zh-hant", "swh-latn"]
    assert [code for code in stored if selects("zh", code)] == stored[:4]
    assert [code for code in stored if selects("zh-hant", code)] == ["zh-tw", "zh-hant"]
    assert (spelling_in("sw", stored), spelling_in("de", stored)) == ("swh-latn", "de")
    assert get_prompts("swh-latn") == get_prompts("sw")


def test_every_shipped_file_is_whole_and_labelled():
    assert set(GLOBAL_MMLU.split()) <= known_languages().keys()
    for code, file in known_languages().items():
        assert file.cues and all(file.prompts.model_dump().values()), code
        assert re.search("<answer>.+</answer>", file.prompts.open) and r"\boxed{X}" in file.prompts.math, code
        headings = re.findall('["“「]([^"“「]+?) ?[:：]["”」]', file.prompts.scot)
        assert len(headings) == 2 and headings[1] in file.prompts.native, code
        assert not any(phrases("cues", every_language()).search(lower(each)) for each in headings), code
        # A link is matched without regard to case, so this one would swallow an option's letter.
        assert not set("abcdefghij") & set(file.links), code


def test_a_language_without_a_file_has_cldrs_name_and_marks_and_a_warning(caplog):
    assert (get_language("hu").name, get_language("hu").decimal) == ("Hungarian", ",")
    assert (get_language("es").decimal, get_language("es-mx").decimal) == (",", ".")
    warn_of_missing_cues(["de", "pt-br"])
    assert not caplog.text
    warn_of_missing_cues(["de", "hu"])
    assert "no answer cues for Hungarian (hu)," in caplog.text


def test_a_file_without_the_optional_lines_takes_the_english_ones(own_files):
    required = ("native", "scot", "choice", "number", "span", "question", "context", "cause", "effect")
    prompts = "".join(f"  {name}: magyarul\n" for name in required)
    (own_files / "hun_Latn.yaml").write_text(f'name: Magyar\ndecimal: "."\nprompts:\n{prompts}')
    assert get_task("number").prompt_line("hu", "hu") == "magyarul"
    assert get_prompts("hu").direct == get_prompts("en").direct
    assert "written in Magyar" in get_task("open").prompt_line("hu", "hu")
    assert extract_answer("12.500", "number", "Magyar") == "12.5"


def test_a_file_words_the_line_of_a_plugins_task(own_files, monkeypatch):
    monkeypatch.setattr(base, "_KNOWN", dict(base._KNOWN))

    class Rhyme(Task):
        name, line = "rhyme", "End with a rhyme."

        def read(self, text, question):
            return Reading(text)

    (own_files / "hu.yaml").write_text("name: Hungarian\nplugin_lines: {rhyme: Rímmel zárd.}", "utf-8")
    assert [get_task("rhyme").prompt_line(code, code) for code in ("hu", "de")] == [
        "Rímmel zárd.",
        Rhyme.line,
    ]


@pytest.mark.slow
def test_shipping_a_close_relative_does_not_change_what_is_detected():
    assert detect("Dia tidak suka makan nasi")[0] == "id"
