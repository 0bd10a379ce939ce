"""Several sentences on one line."""

import json

import pytest
from support.commands import interactive, translate
from support.small_corpus import write
from support.status import failing

from fairseq_syntax import Translation, Tree, read_graphs
from fairseq_syntax.hub import paragraphs
from fairseq_syntax.syntax.brackets import parse_tree
from fairseq_syntax.text.sentences import split


@pytest.mark.parametrize(
    ("language", "sentences", "space"),
    [
        ("de", ["Dr. Weber kam am 3. Mai, d. h. spät.", "Zum 100. Geburtstag?", "Nein."], " "),
        ("deu", ["„Es ist spät.", "Wir gehen heim.“", "Er ging."], " "),
        ("de", ["ein hund rennt .", "zwei kinder spielen.", "es regnet."], " "),
        ("en", ["Mr. Lee paid Ms. Ito $3.50.", "Acme Inc. made it!"], "  "),
        ("en_XX", ['"It is late.', 'Come home!" she said.', "We went. ---"], " "),
        ("en", ["2024. That was the year.", "It cost 5 bln. yuan."], " "),
        ("fr", ["Il a vu M. Dupont hier.", "« Bonjour », dit-il."], " "),
        ("ru", ["Дело ушло в суд.", "Он живёт на ул. Ленина."], " "),
        ("ru", ["Штраф — $20 млн.", "Он ждал...", "В 2014 г. Иван ушёл до 2020 г.", "Но да."], " "),
        ("zh-CN", ["天黑了。", "“猫头鹰醒了！”他说。", "“走吧。”", "我们走了。"], ""),
        ("zh", ['他说："好。"', '"走吧。"', "天黑了。", "eBay 关了。"], ""),
        ("hi", ["यह घर है।", "वह जाता है।"], " "),
        ("src", ["One is here.", "Two is there."], " "),
        ("en", ["A title", "Some text."], "\r\n\r\n"),
        ("en", [""], " "),
    ],
)
def test_a_line_is_cut_into_its_sentences(language, sentences, space):
    assert split(space.join(sentences), language) == sentences


@pytest.mark.parametrize("language", ["en", "de", "ru", "zh"])
def test_few_real_sentences_are_cut_or_left_joined(real_data, language):
    texts = [x.text for x in read_graphs(real_data / f"pud/{language}_pud-ud-test.conllu")]
    assert sum(len(split(text, language)) > 1 for text in texts) <= 0.02 * len(texts)
    space = "" if language == "zh" else " "
    threes = [space.join(texts[start : start + 3]) for start in range(0, 999, 3)]
    assert sum(len(split(text, language)) == 3 for text in threes) >= 0.95 * len(threes)


def test_chinese_sentences_are_joined_without_a_space():
    parts = [Translation(text, -1.0) for text in ("天黑了。", "", "它醒了。")]
    assert paragraphs.join("A. B. C.", ["A.", "B.", "C."], parts).text == "天黑了。它醒了。"


def test_each_sentence_is_translated_and_aligned_as_it_is_alone(folder, model, sources, tmp_path):
    first, second = model.translate(sources[:2], print_alignment=True)
    line = write(tmp_path / "source", [" ".join(sources[:2])])
    both = json.loads(translate(folder, line, "--format json --print-alignment")[0])
    assert both["text"] == f"{first.text} {second.text}"
    assert parse_tree(both["tree"]).nodes == first.tree.nodes + second.tree.nodes
    source, target = len(sources[0].split()), len(first.text.split())
    shifted = [(i + source, j + target) for i, j in second.alignment]
    assert [*map(tuple, both["alignment"])] == [*first.alignment, *shifted]


def test_a_document_keeps_its_line_breaks_and_what_has_no_letters(model, sources):
    a, b, c = (result.text for result in model.translate(sources[:3]))
    document = model.translate("{} {}\r\n\r\n---\n{}\n".format(*sources))
    assert document.text == f"{a} {b}\n\n---\n{c}" and not document.warning
    copies = model.translate(['"', "2024", "* * *"], print_alignment=True)
    assert [copy.text for copy in copies] == ['"', "2024", "* * *"]
    assert (copies[1].tree, copies[1].alignment) == (Tree.flat(["2024"]), ((0, 0),))


def test_a_request_for_the_whole_line_keeps_it_whole(model, sources):
    line = " ".join(sources[:2])
    for options in ({"prefix": ["A", ""]}, {"constraints": [["dog"], []]}):
        asked, free = model.translate([line, line], **options)
        assert asked.text == model.translate([line] * 2, split_sentences=False, **options)[0].text
        assert "2 sentences, which were translated as one" in asked.warning
        assert len(free.sentences) == 2 and not free.warning
    listed = model.nbest(line, 2)
    assert [x.text for x in listed] == [x.text for x in model.nbest(line, 2, split_sentences=False)]


def test_an_overlong_sentence_costs_a_line_only_itself(model, sources):
    result = model.translate(f"{sources[0]} {'Hund ' * 5001}")
    assert result.text == model.translate(sources[0]).text and result.failed
    assert "sentence 2 is left out: the sentence has 5,001 words" in result.warning


def test_a_line_far_longer_than_the_training_datas_gets_a_warning(
    sources, tree_data, tree_checkpoint, tree_model, tmp_path, caplog
):
    source = write(tmp_path / "source", [sources[0], " ".join(sources)])
    translate(tree_model, source, "--split-sentences --beam 1")
    assert "far longer" not in caplog.text
    output, _ = translate(tree_model, source, "--no-split-sentences --beam 1 --format json")
    (warning,) = (message for message in caplog.messages if "far longer" in message)
    assert warning.endswith("source, line 2: " + json.loads(output.splitlines()[1])["warning"])
    failing(interactive, tree_data, tree_checkpoint, source, "--beam 1")
    *_, typed = (message for message in caplog.messages if "far longer" in message)
    assert typed == f"sentence 1, counted from 0: {warning.partition('line 2: ')[2]}"
