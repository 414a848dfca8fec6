// The parts of the service's replies that the console reads.

/** An exact integer. One of 16 digits or more comes as text: see `parseExactly` in api.js. */
type Int = number | string;
type Values = Record<string, Int | Int[]>;
type Content = Node | string | null | undefined | false | Content[];

interface Field {
  name: string;
  type: string;
  overflow: string;
  min: Int;
  max: Int;
  len: number | null;
  alert: boolean;
  ranked: boolean;
  choice?: string;
  once?: number | "day";
  sum?: Record<string, Int>;
}

interface Layout {
  layout: string;
  version: number;
  ids: string;
  total: boolean;
  daily: { zone: string; keep_days: number } | null;
  ttl_seconds: number | null;
  storage: string;
  parents?: Record<string, { layout: string }>;
  record_bytes: number;
  fields?: Field[];
  flags?: string[];
  retired?: string[];
}

/** A damaged record has a `detail` and no values. */
interface ListedRecord {
  id?: string;
  values?: Values;
  flags?: string[];
  detail?: string;
}

interface CapEvent {
  layout: string;
  field: string;
  index?: number;
  id: string;
  bound: string;
  at: string;
  alert: boolean;
}

interface Policy {
  name: string;
  windows: { limit: Int; seconds?: number; period?: string }[];
  concurrent?: Int;
  zone: string;
  tiers: Record<string, Int[]>;
  block_seconds?: number;
  shadow: boolean;
  on_store_failure: string;
  hash_ids: boolean;
  gate?: object;
}

interface Usage {
  limit: Int;
  used: Int;
  retry_after_ms?: number;
}

interface WindowState extends Usage {
  seconds: number;
  period?: string;
  resets_at?: string;
  buckets: Int[];
  past?: { from: string; to: string; used: Int }[];
}

interface LimiterState {
  id: string;
  tier: string | null;
  windows: WindowState[];
  concurrent?: Usage;
  exempt?: boolean;
  blocked_ms?: number;
}

/** The path of one of an id's routes under a policy, with its query. */
type PathOf = (route: string) => string;

/** The name is null if the service has no tokens. */
interface Caller {
  name: string | null;
  scopes: string[];
  policies: string[];
  audiences: boolean;
}

/** What a view gives the page. */
interface View {
  title: string;
  /** The links that lead to it. */
  trail?: [name: string, href: string][];
  subtitle?: Content;
  body: Content;
  /** Takes the place of the one that led to it. */
  address?: string;
  /** What to scroll to. */
  start?: Element;
}
