"""Tables of judged pairs, as experiment software and people write them."""

import pytest

from relvae.errors import InputError
from relvae.ingest.image_names import ImageNames
from relvae.ingest.judgements import Judgement, read_judgements
from tests.data.conftest import line, load

FIND = ImageNames([f"images/p{number}.png" for number in range(5)]).find
WINS = [Judgement(1, 0, True, reverse_is_false=True), Judgement(2, 3, True, reverse_is_false=True)]


@pytest.fixture
def read(tmp_path):
    def of_text(text):
        (tmp_path / "pairs.csv").write_text(text)
        judged = read_judgements([tmp_path / "pairs.csv"], lambda _: FIND)
        return judged.by_relation["Gr"], "; ".join(judged.remarks)

    return of_text


@pytest.mark.parametrize(
    "text",
    [
        "a,b\np1,p0\np2,p3",
        "judge,A,B,Relation,True\nme,p1,p0,isGreater,YES\nme,p2,p3,Gr,1",
        "rater_id,a,b,timestamp,empty\nA,p1,p0,17,\nB,p2,p3,19,",
        "Judgements\n\nLeft;Right;Winner\np0;p1;images\\p1.png\np2;p3;P2",
        "left,right,winner,rt\np0,p1,right,0.4\np2,p3,Left,0.7",
        "a,b,choice\np0,p1,b\np2,p3,A",
        "a,b,winner\np0,p1,p1.png\np2,p3,p2",
        "left\tright\tresponse\np0\tp1\tright\np2\tp3\tleft",
        "loser,winner\np0,p1\np3,p2",
    ],
    ids=range(9),
)
def test_every_form_gives_the_same_judgements(read, text):
    assert read(text)[0] == WINS


def test_rows_without_an_answer_or_images_are_counted_and_a_tie_has_a_word(read):
    text = "left,right,winner,participant\n,,,s1\np0,p1,right,s1\np0,p2,None,s1\np0,p3,,s1\np2,p3,left,s1\np4,p0,Tie,s1"
    judgements, remarks = read(text)
    assert judgements == [*WINS, Judgement(4, 0, False, tie=True, reverse_is_false=True)]
    assert "1 of the rows of pairs.csv, naming no image" in remarks
    assert "2 of the rows of pairs.csv, without an" in remarks


def test_an_empty_true_is_no_judgement(read):
    text = "a,b,true\np1,p0,yes\np2,p3,"
    assert read(text)[0] == WINS[:1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\np1,p2\np3,p9", "row 3: there is no image 'p9'"),
        ("a,b\np1,", "row 2: there is no image ''"),
        ("a,b\np1,p1", "row 2: 'p1' is compared with itself"),
        ("a,b,true\np1,p2,maybe", "row 2: true is 'maybe'"),
        ("left,right,winner\np1,p2,p3", "row 2: winner is 'p3', which is neither"),
        ("a,b,choice\np1,p2,-1", "row 2: choice is '-1'"),
        ("a,b,choice\np1,p2,left", "row 2: choice is 'left'"),
        ("a,b,label\np1,p2,0\np3,p4,1", "does the column 'label' hold the answers"),
        ("a,b,worse\np1,p2,a\np3,p4,b", "the column 'worse'"),
        ("a,b,judge,slider\np1,p2,me,-0.3\np3,p4,me,0.8", "does the column 'slider' hold"),
        ("left,right,key_resp.keys\np1,p2,f", "the column 'key_resp.keys'"),
        ("left,right,winner,tie\np1,p2,left,1", "the column 'tie'"),
        ("left,right\np1,p2", "no column `winner`"),
        ("left,right,winner\np1,p2,", "no row with two images and an answer"),
        ("first,second\np1,p2", "no header with the columns a and b"),
        ("a,b,relation\np1,p2,os:getcwd", "names code"),
    ],
    ids=range(16),
)
def test_what_is_not_certain_is_refused_by_name(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_pairs_name_a_folders_images_or_the_rows_of_arrays_and_ties_are_counted(save, npz, tmp_path):
    (tmp_path / "pairs.csv").write_text("left,right,winner\n00006,7.0,7\n8,9,tie\n")
    for path, (six, seven) in ((save(), ("0/00006.png", "1/00007.png")), (npz(), (6, 7))):
        dataset = load(path, pairs="pairs.csv")
        names = [name for split in dataset.splits.values() for name in split.names]
        rows = [row for split in dataset.splits.values() for row in zip(*split.pairs["Gr"], strict=True)]
        assert [(names[a], names[b]) for a, b, true, _ in rows if true] == [(seven, six)]
        assert "2 pairs judged for Gr, with 1 tied" in line(dataset)
