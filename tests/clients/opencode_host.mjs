// Stands in for opencode 1 and 2: each calls a plugin with the shapes that the real one was seen to give it.
// `say` returns what the model would be sent, as JSON.

let count = 0

export const version1 = async (plugin) => {
  const hooks = await plugin.server({ directory: process.cwd() })
  const event = (type, properties) => void hooks.event({ event: { type, properties } }) // opencode does not wait
  return {
    async say(sessionID, text) {
      const parts = [{ type: "text", id: `prt_${++count}`, text }, { type: "text", text: "a file", synthetic: true }]
      await hooks["chat.message"]({ sessionID }, { message: { id: `msg_${count}` }, parts })
      const system = ["You are opencode."]
      await hooks["experimental.chat.system.transform"]({ sessionID }, { system })
      return JSON.stringify([system, parts])
    },
    spawn: (id, parentID) => event("session.created", { sessionID: id, info: { id, parentID } }),
    write: (sessionID, text) => hooks["experimental.text.complete"]({ sessionID }, { text }),
    compact: (sessionID) => event("session.compacted", { sessionID }),
    rest: (sessionID) => event("session.idle", { sessionID }),
    stop: hooks.dispose,
  }
}

export const version2 = async (plugin) => {
  const hooks = {}, parents = {}
  let deliver
  const next = () => new Promise((resolve) => (deliver = resolve))
  const event = (type, data) => {
    deliver({ value: { type, data } })
    return new Promise(setImmediate)
  }
  const stop = await plugin.setup({
    location: { directory: process.cwd() },
    session: {
      hook: async (name, handler) => (hooks[name] = handler),
      get: async ({ sessionID }) => ({ id: sessionID, parentID: parents[sessionID] }),
    },
    event: { subscribe: () => ({ [Symbol.asyncIterator]: () => ({ next }) }) },
  })
  return {
    async say(sessionID, text) {
      const messageID = `msg_${++count}`, prompt = { text, files: [] }
      await hooks.prompt({ sessionID, messageID, prompt })
      const system = [{ type: "text", text: "You are opencode." }]
      const messages = [{ id: messageID, role: "user", content: [{ type: "text", text: prompt.text }] }]
      await hooks.context({ sessionID, system, messages })
      return JSON.stringify([system, messages])
    },
    spawn: (id, parentID) => (parents[id] = parentID),
    write: (sessionID, text) => event("session.text.ended", { sessionID, text }),
    compact: (sessionID) => event("session.compaction.ended", { sessionID }),
    rest: (sessionID) => event("session.execution.succeeded", { sessionID }),
    stop,
  }
}
