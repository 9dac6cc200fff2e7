-- Where do indirect calls go? A target with most of its site's calls is worth a direct call.
SELECT
    coalesce(from_symbol, substring_index(from_dso, '/', -1) || coalesce('+0x' || lower(hex(from_function)), ''), '[unknown]') AS caller,
    '0x' || lower(hex(from_address)) AS site,
    coalesce(to_symbol, substring_index(to_dso, '/', -1) || coalesce('+0x' || lower(hex(to_function)), ''), '[unknown]') AS target,
    sum(taken) AS calls,
    round(
        100 * sum(taken) / sum(sum(taken)) OVER (PARTITION BY from_dso, from_build_id, from_address),
        2
    ) AS percent_of_site
FROM edges
WHERE kind = 'indirect_call' AND taken > 0
GROUP BY from_dso, from_build_id, from_symbol, from_function, from_address, to_dso, to_symbol, to_function
ORDER BY calls DESC, caller, site, target
LIMIT 20;
