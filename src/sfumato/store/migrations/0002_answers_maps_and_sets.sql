-- Format 2: triplet answers, map coordinates, saved sets and a revision counter.

-- choice is 1 for first, 2 for second and 0 for a tie. names is a JSON array of the three paths at answer time.
CREATE TABLE answers (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    anchor INTEGER NOT NULL REFERENCES pictures,
    first INTEGER NOT NULL REFERENCES pictures,
    second INTEGER NOT NULL REFERENCES pictures,
    choice INTEGER NOT NULL,
    annotator TEXT NOT NULL,
    note TEXT NOT NULL,
    names TEXT NOT NULL,
    receipt TEXT UNIQUE
);
-- Map coordinates in each space. stamp is the fingerprint of the space in which they were computed.
CREATE TABLE places (
    space TEXT NOT NULL,
    stamp TEXT NOT NULL,
    view TEXT NOT NULL,
    x REAL NOT NULL,
    y REAL NOT NULL,
    laid_out INTEGER NOT NULL,
    PRIMARY KEY (space, view)
);
CREATE TABLE sets (
    name TEXT NOT NULL,
    picture_id INTEGER NOT NULL REFERENCES pictures,
    PRIMARY KEY (name, picture_id)
);
CREATE TABLE revision (number INTEGER NOT NULL);
INSERT INTO revision VALUES (0);

CREATE TRIGGER files_insert AFTER INSERT ON files
    BEGIN UPDATE revision SET number = number + 1; END;
CREATE TRIGGER files_update AFTER UPDATE ON files
    BEGIN UPDATE revision SET number = number + 1; END;
CREATE TRIGGER files_delete AFTER DELETE ON files
    BEGIN UPDATE revision SET number = number + 1; END;
CREATE TRIGGER pictures_insert AFTER INSERT ON pictures
    BEGIN UPDATE revision SET number = number + 1; END;
CREATE TRIGGER pictures_update AFTER UPDATE ON pictures
    BEGIN UPDATE revision SET number = number + 1; END;
CREATE TRIGGER pictures_delete AFTER DELETE ON pictures
    BEGIN UPDATE revision SET number = number + 1; END;
CREATE TRIGGER duplicates_insert AFTER INSERT ON duplicates
    BEGIN UPDATE revision SET number = number + 1; END;
CREATE TRIGGER duplicates_update AFTER UPDATE ON duplicates
    BEGIN UPDATE revision SET number = number + 1; END;
CREATE TRIGGER duplicates_delete AFTER DELETE ON duplicates
    BEGIN UPDATE revision SET number = number + 1; END;
CREATE TRIGGER catalogues_insert AFTER INSERT ON catalogues
    BEGIN UPDATE revision SET number = number + 1; END;
CREATE TRIGGER catalogues_update AFTER UPDATE ON catalogues
    BEGIN UPDATE revision SET number = number + 1; END;
CREATE TRIGGER catalogues_delete AFTER DELETE ON catalogues
    BEGIN UPDATE revision SET number = number + 1; END;
CREATE TRIGGER links_insert AFTER INSERT ON links
    BEGIN UPDATE revision SET number = number + 1; END;
CREATE TRIGGER links_update AFTER UPDATE ON links
    BEGIN UPDATE revision SET number = number + 1; END;
CREATE TRIGGER links_delete AFTER DELETE ON links
    BEGIN UPDATE revision SET number = number + 1; END;
CREATE TRIGGER corrections_insert AFTER INSERT ON corrections
    BEGIN UPDATE revision SET number = number + 1; END;
CREATE TRIGGER corrections_update AFTER UPDATE ON corrections
    BEGIN UPDATE revision SET number = number + 1; END;
CREATE TRIGGER corrections_delete AFTER DELETE ON corrections
    BEGIN UPDATE revision SET number = number + 1; END;
CREATE TRIGGER artist_decisions_insert AFTER INSERT ON artist_decisions
    BEGIN UPDATE revision SET number = number + 1; END;
CREATE TRIGGER artist_decisions_update AFTER UPDATE ON artist_decisions
    BEGIN UPDATE revision SET number = number + 1; END;
CREATE TRIGGER artist_decisions_delete AFTER DELETE ON artist_decisions
    BEGIN UPDATE revision SET number = number + 1; END;
CREATE TRIGGER own_vectors_insert AFTER INSERT ON own_vectors
    BEGIN UPDATE revision SET number = number + 1; END;
CREATE TRIGGER own_vectors_update AFTER UPDATE ON own_vectors
    BEGIN UPDATE revision SET number = number + 1; END;
CREATE TRIGGER own_vectors_delete AFTER DELETE ON own_vectors
    BEGIN UPDATE revision SET number = number + 1; END;
