// The ranks of an MPI job side by side, and one rank.

/** @import { Selection } from "page/model/selection.js" */
/** @import { JobData, RankDifference } from "page/types.js" */
/** @import { Column } from "page/ui/table.js" */
import { data, objects } from "page/model/data.js";
import { placesOf, samples } from "page/model/selection.js";
import { BY_LINE, BY_OBJECT, breakdown } from "page/parts/breakdowns.js";
import { objectLink, rankLink } from "page/parts/links.js";
import { placeColumns } from "page/parts/places.js";
import { timeline } from "page/parts/timeline.js";
import { html } from "page/ui/dom.js";
import { bytes, count, counted } from "page/ui/format.js";
import { numberColumn, table } from "page/ui/table.js";
import { card, definitions, note, warnings } from "page/ui/widgets.js";
import { missingView } from "page/views/missing.js";
import { threadTable } from "page/views/threads.js";

/** @param {number} id */
function rankOf(id) {
  const thread = samples.threads[id];
  return thread === null ? null : data.threads[thread].rank;
}

/** @type {Column<{ rank: number }>} */
const RANK_COLUMN = {
  heading: "Rank",
  style: "text",
  value: ({ rank }) => rank,
  cell: ({ rank }) => rankLink(rank),
};

const UNSEEN_THREADS =
  data.thread_count > data.threads.length &&
  `A selection or a prediction counts only the busiest ${count(data.threads.length)} of the job's ${count(data.thread_count)} threads.`;

/**
 * @param {Selection} selection
 * @param {JobData} job
 */
export function ranksView(selection, job) {
  const isExact = selection.isWhole && !selection.isPredicted;
  const byRank = d3.group(selection.ids, rankOf);
  const rows = job.ranks.map((rank) =>
    isExact ? rank : { ...rank, places: placesOf(selection, byRank.get(rank.rank) ?? []) },
  );
  const leftOut = job.difference_count - job.differences.length;
  return [
    html("h2", {}, "Ranks"),
    warnings("Some ranks are missing", job.missing ? [job.missing] : []),
    timeline(selection),
    card(
      null,
      table({
        id: "rank-table",
        rows,
        shown: 16,
        columns: [
          RANK_COLUMN,
          { heading: "Host", style: "name", value: ({ host }) => host, cell: ({ host }) => host },
          ...placeColumns(selection, rows, { isExact }),
          numberColumn("Peak heap", (rank) => rank.peak_heap_bytes, bytes),
        ],
      }),
      UNSEEN_THREADS && note(UNSEEN_THREADS),
    ),
    differencesCard(job.differences, "No rank differs much from the others."),
    leftOut > 0 && note(`memreport --json has ${counted(leftOut, "more difference")}.`),
  ];
}

/**
 * @param {RankDifference[]} rows
 * @param {string} ifNone
 */
function differencesCard(rows, ifNone) {
  const title = "Unlike the median rank, in the whole run";
  if (rows.length === 0) return card(title, html("p", {}, ifNone));
  return card(
    title,
    table({
      id: "rank-differences",
      rows,
      columns: [
        RANK_COLUMN,
        {
          heading: "Object",
          style: "name",
          cell: ({ object }) => (object === null ? "a lesser object" : objectLink(objects[object])),
        },
        { heading: "Against the median", style: "name", cell: ({ text }) => text },
      ],
    }),
  );
}

/**
 * @param {Selection} selection
 * @param {JobData} job
 * @param {string} key
 */
export function rankView(selection, job, key) {
  const own = job.ranks.find(({ rank }) => String(rank) === key);
  if (!own) return missingView("rank", key, "ranks");
  /** @param {number} id */
  const isOwn = (id) => rankOf(id) === own.rank;
  const ids = selection.ids.filter(isOwn);
  const threads = d3
    .range(data.threads.length)
    .filter((thread) => data.threads[thread].rank === own.rank);
  const differences = job.differences.filter(({ rank }) => rank === own.rank);
  return [
    html("h2", {}, `Rank ${own.rank}`),
    card(null, definitions({ Host: own.host, "Peak heap": bytes(own.peak_heap_bytes) })),
    differencesCard(differences, "It does not differ much from the others."),
    timeline(selection, isOwn),
    card("It uses", breakdown(selection, ids, BY_OBJECT)),
    card("It runs", breakdown(selection, ids, BY_LINE)),
    card("Its threads", threadTable(selection, threads), UNSEEN_THREADS && note(UNSEEN_THREADS)),
  ];
}
