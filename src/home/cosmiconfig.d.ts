/** cosmiconfig ships this class without its declaration. */
declare module 'cosmiconfig/dist/Explorer.js' {
  import type { Options, PublicExplorer } from 'cosmiconfig';

  export const Explorer: new (
    options: Partial<Options> & { moduleName: string; metaConfigFilePath: null },
  ) => PublicExplorer;
}
