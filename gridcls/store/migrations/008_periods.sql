-- The hours in which an incident that has changed begins, so that `gridcls web` reads only those again.
CREATE TABLE changed_hours (hour INTEGER PRIMARY KEY, revision INTEGER NOT NULL);
CREATE INDEX changed_hours_by_revision ON changed_hours (revision);

-- The triggers below share this one by inserting into its view.
CREATE VIEW changed_incidents AS SELECT 0 AS first_ns WHERE 0;
CREATE TRIGGER mark_changed_hour INSTEAD OF INSERT ON changed_incidents BEGIN
    INSERT INTO changed_hours
    VALUES (NEW.first_ns / 3600000000000, (SELECT coalesce(max(revision), 0) + 1 FROM changed_hours))
    ON CONFLICT (hour) DO UPDATE SET revision = excluded.revision;
END;

CREATE TRIGGER hours_follow_new_events AFTER INSERT ON events BEGIN
    INSERT INTO changed_incidents SELECT first_ns FROM incidents WHERE id = NEW.incident;
END;
CREATE TRIGGER hours_follow_events
AFTER UPDATE OF incident, source, start_ns, state, class, measures, severity ON events BEGIN
    INSERT INTO changed_incidents SELECT first_ns FROM incidents WHERE id = NEW.incident;
    INSERT INTO changed_incidents SELECT first_ns FROM incidents WHERE id = OLD.incident AND id != NEW.incident;
END;
CREATE TRIGGER hours_follow_dropped_events AFTER DELETE ON events BEGIN
    INSERT INTO changed_incidents SELECT first_ns FROM incidents WHERE id = OLD.incident;
END;
CREATE TRIGGER hours_follow_new_incidents AFTER INSERT ON incidents
WHEN EXISTS (SELECT 1 FROM events WHERE incident = NEW.id) BEGIN
    INSERT INTO changed_incidents VALUES (NEW.first_ns);
END;
CREATE TRIGGER hours_follow_incidents AFTER UPDATE OF first_ns, island ON incidents
WHEN OLD.first_ns != NEW.first_ns OR OLD.island IS NOT NEW.island BEGIN
    INSERT INTO changed_incidents VALUES (OLD.first_ns), (NEW.first_ns);
END;
CREATE TRIGGER hours_follow_dropped_incidents AFTER DELETE ON incidents BEGIN
    INSERT INTO changed_incidents VALUES (OLD.first_ns);
END;

-- When a source lost 5 s of samples or more between two reports of its health. Those that end in one hour share
-- a row. Smaller losses are known only from the totals of its run.
CREATE TABLE data_gaps (
    source TEXT NOT NULL,
    run TEXT NOT NULL,
    hour INTEGER NOT NULL,
    from_ns INTEGER NOT NULL,
    until_ns INTEGER NOT NULL,
    lost_s REAL NOT NULL,
    PRIMARY KEY (source, run, hour)
) WITHOUT ROWID;
CREATE TRIGGER data_gaps_follow_sources AFTER UPDATE OF last_ns ON sources
WHEN NOT NEW.triggered AND OLD.samples > 0 AND NEW.first_ns = OLD.first_ns
AND (NEW.last_ns - OLD.last_ns) / 1e9 - (NEW.samples - OLD.samples) / NEW.rate_hz >= 5 BEGIN
    INSERT INTO data_gaps
    VALUES (
        NEW.source, NEW.run, NEW.last_ns / 3600000000000, OLD.last_ns, NEW.last_ns,
        (NEW.last_ns - OLD.last_ns) / 1e9 - (NEW.samples - OLD.samples) / NEW.rate_hz
    )
    ON CONFLICT (source, run, hour) DO UPDATE SET until_ns = excluded.until_ns, lost_s = lost_s + excluded.lost_s;
    -- The newest 200 of a run are kept.
    DELETE FROM data_gaps WHERE source = NEW.source AND run = NEW.run AND hour <= (
        SELECT hour FROM data_gaps WHERE source = NEW.source AND run = NEW.run ORDER BY hour DESC LIMIT 1 OFFSET 200
    );
END;
CREATE TRIGGER data_gaps_go_with_sources AFTER DELETE ON sources BEGIN
    DELETE FROM data_gaps WHERE source = OLD.source AND run = OLD.run;
END;
