// Made from the structs in report/src/html. A test there says when to renew it.

export type AdviceData = {
  text: string,
  command: string | null,
};

export type Amount = {
  text: string,
  share: number,
};

export type BlocksData = {
  count: number,
  bytes: number,
  live_bytes: number,
  peak_bytes: number | null,
  unfreed_bytes: number | null,
  usual_lifetime: number | null,
};

export type CacheLineData = {
  summary: string,
  parts: Array<LinePartData>,
};

export type CapacityData = {
  capacity: number,
  fast_share: number | null,
  slow_bytes: number,
  fast_share_by_page: number,
  slow_bytes_by_page: number,
};

export type Change = {
  measure: string,
  before: Amount,
  after: Amount | null,
};

export type CodeData = {
  frames: Array<FrameData>,
  callers: Array<number>,
  stack_frames: Array<number>,
};

export type ComparisonData = {
  title: string,
  headline: string,
  conclusion: string,
  method: string,
  placements: Array<PlacementData>,
};

export type CounterData = {
  name: string,
  socket: number | null,
  is_scaled: boolean,
  rates: Array<number | null>,
};

export type CountersData = {
  shown: Array<CounterData>,
  count: number,
};

export type DiffData = {
  before: DiffRun,
  after: DiffRun,
  headline: string,
  conclusion: string,
  is_predicted: boolean,
  warnings: Array<string>,
  findings: Array<FindingFateData>,
  rows: Array<DiffRow>,
  row_count: number,
  flame_title: string,
  flame_unit: string,
  scale: number,
};

export type DiffRow = {
  name: string,
  id: string | null,
  before: DiffState | null,
  after: DiffState | null,
  is_significant: boolean,
  has_other_bytes: boolean,
};

export type DiffRun = {
  name: string,
  headline: string,
  times: string,
  non_local: number | null,
  boxes: FlameBoxes,
  other_totals: Array<number>,
};

export type DiffState = {
  samples: number,
  non_local: number | null,
  bytes: number | null,
  faults: number | null,
  pattern: string | null,
};

export type FaultCounts = {
  minor: number,
  major: number,
  huge_page_share: number | null,
};

export type FaultLatency = {
  from_ns: number,
  minor: number,
  major: number,
};

export type FaultsData = {
  minor: Array<number>,
  major: Array<number>,
  latencies: Array<FaultLatency>,
};

export type FieldData = {
  name: string,
  offset: number,
  size: number,
  samples: number,
  writes: number,
  lines: Array<number>,
  line_count: number,
};

export type FieldsData = {
  shown: Array<FieldData>,
  count: number,
  elsewhere: number,
};

export type FindingData = {
  pattern: string,
  is_predicted: boolean,
  is_about_placement: boolean,
  title: string,
  remedy: string,
  key_line: KeyLineData | null,
  change: Change,
  gain: GainData | null,
  text: string,
  evidence: string,
  outlook: string | null,
  advice: Array<AdviceData>,
  phases: Array<FindingPhase>,
  objects: Array<number>,
  object_count: number,
  first_touched_at: Array<number>,
};

export type FindingFateData = {
  pattern: string,
  title: string,
  is_predicted: boolean,
  fate: string,
};

export type FindingPhase = {
  name: string,
  position: number | null,
};

export type FlameBoxes = {
  texts: Array<string>,
  widest_left_out: number,
  parents: Array<number>,
  names: Array<number>,
  totals: Array<number>,
  lines: Array<number | null>,
  objects: Array<number | null>,
};

export type FlameData = {
  name: string,
  title: string,
  unit: string,
  boxes: FlameBoxes,
};

export type FrameData = {
  function: string,
  place: string,
  file: number | null,
  line: number | null,
  is_own: boolean,
};

export type GainData = {
  estimate: number | null,
  at_most: number,
  condition: string | null,
  basis: string,
};

export type HardwareData = {
  levels: Array<LevelData>,
  hitm: number,
  tlb_misses: number,
  latency: [number, number, number] | null,
};

export type HardwareTerms = {
  hitm: string,
  tlb_miss: string,
  latency: string,
};

export type HeapData = {
  site_count: number,
  allocations: number,
  bytes: number,
  peak_bytes: number,
  unfreed_bytes: number,
  over_time: Array<number>,
  at_peak: HeapLines,
  unfreed: HeapLines,
};

export type HeapLine = {
  frame: number | null,
  bytes: number,
};

export type HeapLines = {
  shown: Array<HeapLine>,
  count: number,
};

export type JobData = {
  ranks: Array<RankData>,
  missing: string | null,
  differences: Array<RankDifference>,
  difference_count: number,
};

export type KeyLineData = {
  role: string,
  frame: number,
};

export type LesserSites = {
  ids: Array<string>,
  names: Array<string>,
  stacks: Array<number>,
  sites: Array<number | null>,
  counts: Array<number>,
  bytes: Array<number>,
  live_bytes: Array<number>,
  peak_bytes: Array<number>,
  unfreed_bytes: Array<number>,
  usual_lifetimes: Array<number | null>,
};

export type LevelData = {
  name: string,
  meaning: string,
  samples: number,
};

export type LinePartData = {
  offset: number,
  size: number | null,
  name: string,
  object: number | null,
  reads: number,
  writes: number,
  spins: number,
  readers: Array<number>,
  writers: Array<number>,
  lines: Array<number>,
};

export type MachineData = {
  host_count: number,
  nodes: Array<NodeData>,
  now: TrafficData,
  advised: TrafficData | null,
  planned: TrafficData | null,
  matrix: Array<MatrixCell>,
};

export type MatrixCell = {
  from: number,
  to: number,
  samples: number,
};

export type NextStep = {
  purpose: string,
  command: string,
};

export type NodeData = {
  id: number,
  socket: number | null,
  cpus: string | null,
  cpu_count: number | null,
  memory: string | null,
  memory_bytes: number | null,
  tier: number | null,
  local_memory: number | null,
  distances: Array<[number, number]>,
};

export type ObjectData = {
  id: string,
  name: string,
  kind: string,
  contents: string | null,
  label: ObjectLabel | null,
  stack: number,
  site: number | null,
  first_touched_at: Array<number>,
  blocks: BlocksData | null,
  resident: ResidentData | null,
  faults: FaultCounts | null,
  page_moves: string | null,
  usage: UsageData | null,
};

export type ObjectLabel = {
  name: string,
  meaning: string,
  is_predicted: boolean,
};

export type PhasesData = {
  inferred: Array<string>,
  named: Array<string>,
  named_count: number,
};

export type PlacementData = {
  name: string,
  description: string,
  seconds: Array<number>,
  median: number | null,
  interval: [number, number] | null,
  significant_ratio: number | null,
  verdict: string,
  shares: Shares | null,
  problem: string | null,
  notes: Array<string>,
};

export type RankData = {
  rank: number,
  host: string,
  places: [number, number, number, number, number],
  peak_heap_bytes: number,
};

export type RankDifference = {
  rank: number,
  object: number | null,
  text: string,
};

export type RankPartData = {
  rank: number,
  bytes: number | null,
  places: [number, number, number, number, number],
};

export type ReportData = {
  run: RunData,
  verdict: VerdictData,
  measured: MachineData,
  predicted: MachineData | null,
  findings: Array<FindingData>,
  finding_count: number,
  objects: Array<ObjectData>,
  leading_objects: Array<number>,
  object_count: number,
  lesser_sites: LesserSites,
  heap: HeapData,
  cache_lines: Array<CacheLineData>,
  cache_line_count: number,
  threads: Array<ThreadData>,
  thread_count: number,
  job: JobData | null,
  samples: SampleTable,
  phases: PhasesData,
  flames: Array<FlameData>,
  code: CodeData,
  files: Array<SourceFile>,
  faults: FaultsData | null,
  kernel: Array<Section>,
  counters: CountersData,
  diff: DiffData | null,
  tiering: TieringData | null,
  terms: HardwareTerms,
};

export type ResidentData = {
  bytes: number,
  working_set_bytes: number | null,
  text: string,
};

export type RouteData = {
  from: number,
  to: number,
  share: number,
  is_local: boolean,
};

export type RunData = {
  title: string,
  headline: string,
  resident: string | null,
  filter: Array<string>,
  seconds: number,
  is_complete: boolean,
  warnings: Array<string>,
  method: Array<string>,
  accesses: string,
  has_hardware_samples: boolean,
  hides_source: boolean,
};

export type SampleRoutes = {
  from: Array<number | null>,
  to: Array<number | null>,
  places: Array<number>,
};

export type SampleTable = {
  steps: number,
  is_estimated: boolean,
  weights: Array<number>,
  times: Array<number>,
  phases: Array<number | null>,
  named_phases: Array<number | null>,
  objects: Array<number | null>,
  offsets: Array<number | null>,
  threads: Array<number | null>,
  stacks: Array<number>,
  writes: Array<number>,
  cycles: Array<number | null>,
  measured: SampleRoutes,
  predicted: SampleRoutes | null,
};

export type Section = {
  title: string,
  parts: Array<SectionPart>,
};

export type SectionPart = {
  "text": string } | {
  "table": {
  headings: Array<string>,
  rows: Array<Array<string>>, }
};

export type Shares = {
  samples: number,
  local: number,
  remote: number,
  tiered: number,
};

export type SourceFile = {
  path: string,
  line_count: number | null,
  numbers: Array<number>,
  texts: Array<string>,
};

export type ThreadData = {
  tid: number,
  name: string,
  pid: number,
  rank: number | null,
  places: [number, number, number, number, number],
  node: number | null,
  nodes_over_time: Array<number | null>,
  imagined_node: number | null,
  cpu_moves: number,
  node_moves: number,
};

export type TieringData = {
  answer: string,
  points: Array<CapacityData>,
  notes: Array<string>,
};

export type TrafficData = {
  non_local: number,
  routes: Array<RouteData>,
};

export type UsageData = {
  places: [number, number, number, number, number],
  predicted_places: [number, number, number, number, number] | null,
  cost: number,
  write_share: number | null,
  thread_count: number,
  block_count: number,
  smallest_block: number,
  largest_block: number,
  hardware: HardwareData | null,
  stores: HardwareData | null,
  far_stores: number,
  fields: FieldsData | null,
  ranks: Array<RankPartData> | null,
};

export type VerdictData = {
  placement: string,
  title: string,
  reasons: string,
  assumption: string | null,
  non_local: number | null,
  placement_gain: GainData | null,
  other_gain: GainData | null,
  greater_cost: string | null,
  plan_command: string,
  next_step: NextStep | null,
};
