// The questions that the page asks and their answers, as src/api defines them. Times are nanoseconds of offset.

/**
 * @typedef {object} Query
 * @property {string | null} [metric]
 * @property {string[]} [by]
 * @property {string | null} [focus]
 * @property {string | null} [ignore]
 * @property {string | null} [thread]
 * @property {string[]} [where]
 * @property {string | null} [from]
 * @property {string | null} [to]
 * @property {string | null} [span]
 * @property {string | null} [slower-than]
 * @property {boolean} [idle]
 * @property {boolean} [java]
 */

/** @typedef {"nanoseconds" | "bytes" | "count" | "microjoules"} Unit */
/** @typedef {{ from: number, to: number }} Range */
/** @typedef {{ name: string, kind: string | null, module: string, file: string, line: number, matched?: boolean }} Label */
/** @typedef {{ name: string, values: number[] }} Lane */
/** @typedef {{ name: string, tid: number, process: string }} Thread */
/** @typedef {{ rule: string, sentence: string, saving: number, advice: string, view: string, query: Query }} Finding */
/** @typedef {[depth: number, label: number, total: number, self: number, matchedBelow?: number]} OutlineRow */
/** @typedef {{ calls?: number, self_per_call?: number, total_per_call?: number }} PerCall */
/** @typedef {{ label: Label, self: number, total: number, calls?: PerCall | null }} CostRow */
/** @typedef {{ range: Range, buckets: number }} Chart */
/** @typedef {[firstBucket: number, lockClass: string, frame: string]} Wait */
/** @typedef {{ total: number, values: number[], states: (number | null)[], waits: Wait[] }} TrackLane */
/** @typedef {{ name: string } & Record<"count" | "total" | "p50" | "p99" | "max", number>} SpanStatistics */
/** @typedef {Range & { depth: number, count: number, name: string, longest: number }} SpanMark */
/** @typedef {{ thread: Thread, marks: SpanMark[] }} SpanLane */
/** @typedef {{ metric: string, unit: Unit, range: Range | null, total: number, idle: number, unfiltered: number }} Sums */
/** @typedef {Record<"before" | "after" | "delta" | "noise", number> & { significant: boolean }} Change */
/** @typedef {Label & { depth: number, repeats?: string[], self: Change, total: Change }} DiffRow */
/**
 * @typedef {{ metric: string, unit: Unit, basis: string, denominator: number, change: Change }
 *   & Record<"before" | "after", { runs: number, warnings: string[] }>} DiffSummary
 */

/**
 * @typedef {{ name: string, detail: string, fell_back: boolean }
 *   & Record<"parent" | "rows_in" | "rows" | "fused", number | null>} Step An operator of a plan.
 * @typedef {{ name: string }
 *   & Record<"elapsed" | "tasks" | "spilled" | "shuffle_read" | "shuffle_written" | "fetch_wait" | "gc", number>} Stage
 * @typedef {{ file: string, text: string,
 *   regions: [first: number, last: number, operator: string, expression: string][] }} Listing
 * @typedef {{ range: Range | null, elapsed: number | null, steps: Step[], stages: Stage[], listings: Listing[] }} Plan
 */

/**
 * @typedef {object} About
 * @property {string} title
 * @property {string | null} base The title of what it is compared with.
 * @property {string} quality
 * @property {boolean} complete
 * @property {string[]} warnings
 * @property {string[]} notes
 * @property {string[]} metrics The default first.
 * @property {string[]} axes
 * @property {string[]} levels The metrics whose value is that at the end of a range.
 * @property {boolean} java Whether it has frames of Java.
 * @property {number} origin In milliseconds since the epoch.
 * @property {Range | null} span
 * @property {number} resolution
 */

/**
 * @typedef {object} Questions
 * @property {{}} about
 * @property {{}} sums
 * @property {{}} metrics
 * @property {{}} findings
 * @property {{}} split
 * @property {{}} device
 * @property {{ range: Range, limit: number }} commands
 * @property {Chart} activity
 * @property {Chart} positions
 * @property {{}} spans
 * @property {Chart} spanLanes
 * @property {Chart & { limit: number }} tracks
 * @property {{ direction: "down" | "up", fold?: boolean, around?: string, file?: string, zoom?: number[],
 *   minShare: number, maxRows: number, search?: string }} outline
 * @property {{ sort: string, reverse?: boolean, limit: number, search?: string }} costs
 * @property {{ normalise: boolean }} diff
 * @property {{ name: string }} plan
 * @property {Chart & { name: string }} operators
 * @property {{ file: string }} lines
 * @property {{ frame: string, file?: string }} source
 */

/**
 * @typedef {object} Answers
 * @property {About} about
 * @property {Sums} sums
 * @property {{ name: string, unit: Unit, total: number }[]} metrics
 * @property {{ list: Finding[], absence: string, fixed: boolean }} findings `absence` stands in for an empty list.
 *   `fixed` if they do not follow the time range.
 * @property {{ path: Pick<Label, "name" | "file" | "line">[], statement: string | null, overTime: number[][],
 *   threads: { tid: number, rank: number | null, parts: number[] }[] }} positions Of one variable, by its equal parts.
 * @property {Lane[]} split Each has one value.
 * @property {{ summary: import("./parts/device-types.js").DeviceSummary | null, fixed: boolean }} device
 * @property {import("./parts/device-types.js").Commands} commands It may hold more than the range.
 * @property {{ list: SpanStatistics[], fixed: boolean }} spans `fixed` if they do not follow the filters.
 * @property {SpanLane[]} spanLanes
 * @property {{ width: number, lanes: Lane[], stops: Lane[] }} activity
 * @property {{ width: number, lanes: TrackLane[], threads: Thread[], count: number }} tracks
 * @property {{ ancestors: OutlineRow[], rows: OutlineRow[], labels: Record<number, Label>, matched: number | null,
 *   calls?: PerCall[] | null }} outline `calls` follows the ancestors and the rows, if calls were counted too.
 * @property {{ rows: CostRow[], count: number, matched: number | null }} costs
 * @property {{ summary: DiffSummary, tree: DiffRow[], names: DiffRow[], fixed: boolean }} diff The tree is in
 *   preorder from its root, and names have no depth. `fixed` if it does not follow the filters.
 * @property {Plan} plan
 * @property {{ width: number, lanes: Lane[] }} operators
 * @property {[line: number, cost: number][]} lines
 * @property {{ file: string, hottest: number, lines: [line: number, total: number, self: number][],
 *   found: { path: string, text: string } | null }} source
 */

/** @typedef {<K extends keyof Questions>(ask: K, question: Questions[K], query: Query) => Promise<Answers[K]>} Ask */

/**
 * What a view is drawn from.
 * @typedef {object} Scene
 * @property {About} about
 * @property {import("./state.js").State} state
 * @property {Query} query
 * @property {Sums} sums Of `query`.
 * @property {Ask} ask
 * @property {number} width The pixels that the view may use.
 * @property {(action: () => void) => void} whenShown Runs `action` once the view is in the document.
 */

/**
 * @typedef {object} View
 * @property {string} id
 * @property {string} title
 * @property {boolean} [showsTime] It has its own chart over time, and needs no strip above it.
 * @property {boolean} [compares] It shows the base too, so it has something to show where the profile has nothing.
 * @property {(about: About) => boolean} [suits] Whether the profile has what it shows. Without this, every one has.
 * @property {(scene: Scene) => Promise<HTMLElement>} render
 */

export {};
