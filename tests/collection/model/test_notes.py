"""The notes of an `add` report keep their hints, so that each interface can render its own wording."""

from sfumato.hints import Interface, render_note


def test_add_report_keeps_the_hint_of_a_note(collection, scans, write_text_file):
    report = collection.add(scans, write_text_file("file,Date seen\na.jpg,1950\nb.jpg,1960\n"))
    [note] = report.notes
    assert "catalogue.csv: 'Date seen' may not be the work's date" in note
    assert note.endswith("If it is, pass columns={'date': 'Date seen'}.")
    assert render_note(note, Interface.CLI) == f"{note.text} If it is, give --date-column."
