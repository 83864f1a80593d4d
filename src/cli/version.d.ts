/** Filled in by the build, from package.json. */
declare const LEYLINE_VERSION: string;
