from tests.cli.learning_commands import objects, run
from tests.labeling.learning.trained import new_site, trained_site


def test_without_labels_it_says_what_to_do(tmp_path):
    site = new_site(tmp_path)
    assert "gridcls label" in " ".join(run(site, "train").split())
    [outcome] = objects(site, "train")
    assert (outcome["result"], outcome["version"]) == ("insufficient", None)


def test_class_names_print_as_text(tmp_path):
    site = trained_site(tmp_path)
    site.label(site.run(600)[0][:1], ["[red]\x1b[2J"])
    assert "[red]\\x1b[2J" in run(site, "train")
