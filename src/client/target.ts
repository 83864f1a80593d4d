import type { HomePaths } from '../home/paths.js';

/** What a lookup takes for a short-lived client of its own. */
export interface ShortLivedOptions {
  peers?: string[];
  mdns?: boolean;
  trust?: string[];
}

/** Which home a command works on, and what else decides its settings. */
export interface Target extends ShortLivedOptions {
  paths: HomePaths;
  config?: string;
  env: NodeJS.ProcessEnv;
}
