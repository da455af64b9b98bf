// The admin API's answers, for the type checker. No browser loads this file.

/**
 * @typedef {{error: string | null, last_success: string | null}} Attempts
 * @typedef {{domain: string, name: string, signal: string, rate: number, demand: number, target: number | null,
 *   reading: number | null, reporters: number, silent: boolean, invalid_reports: number,
 *   in_flight: InFlight | null}} Controller
 * @typedef {{count: number, limit: number, base_latency: number | null, abandoned: number, failed: number}} InFlight
 * @typedef {{domain: string, descriptor: string, refusals: number}} RefusedKey
 * @typedef {{kind: string, available: boolean, max_memory: number,
 *   memory: {bytes: number, counters: number, evictions: number},
 *   redis: {url: string, error: string | null, fallbacks: number} | null}} Store
 * @typedef {{version: string, healthy: boolean, uptime_seconds: number, shadow_mode: boolean, store: Store,
 *   policy: {domains: string[], domain_count: number, rule_count: number}, reload: Attempts, xds: Attempts | null,
 *   state_file: Attempts | null, certificates: Attempts | null, controllers: Controller[],
 *   most_refused: RefusedKey[] | null}} Status
 * @typedef {{domain: string, rule: string | null, admitted: number, refused: number, shadowed: number}} Rule
 * @typedef {{uptime_ms: number, rules: Rule[]}} Counts
 * @typedef {{name: string | null, algorithm: string, limit: number, overridden: boolean, window: string | null,
 *   used: number, remaining: number, reset_seconds: number, over: boolean}} Limit
 * @typedef {{rule: string | null, unlimited: boolean, shadow_mode: boolean, limits: Limit[],
 *   problem?: string | null, nearest?: string | null}} Match
 * @typedef {{admitted: boolean, note?: string | null, descriptors: Match[]}} Usage
 * @typedef {{domain: string, descriptors: {entries: {key: string, value: string}[]}[]}} Call
 * @typedef {{time: number, admitted: number, refused: number, controllers: Map<string, Controller>}} Sample
 * @typedef {{tone: string, title: string, detail?: string | null}} Alert
 */

export {};
