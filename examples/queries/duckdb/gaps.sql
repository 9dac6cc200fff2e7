-- What was not decoded, and why? A missing binary's build ID says which file to fetch.
SELECT reason, dso, build_id, count(*) AS gaps, sum(bytes) AS undecoded_bytes
FROM gaps
GROUP BY reason, dso, build_id
ORDER BY undecoded_bytes DESC NULLS LAST, reason, dso NULLS LAST, build_id NULLS LAST;
