CREATE TABLE words AS
    WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 1000000)
    SELECT n, printf('%x-%d', n * 2654435761 % 4294967296, n % 977) AS word FROM numbers;
CREATE INDEX by_word ON words(word);
SELECT count(*), min(word), max(word) FROM words;
