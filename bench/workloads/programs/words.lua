-- Counts words in a trie, and ranks them, as many times as the second argument says.
local function insert(node, word)
    for i = 1, #word do
        local letter = word:byte(i)
        node[letter] = node[letter] or {}
        node = node[letter]
    end
    node.count = (node.count or 0) + 1
end

local function collect(node, prefix, into)
    for key, child in pairs(node) do
        if key == "count" then
            into[#into + 1] = {word = prefix, count = child}
        else
            collect(child, prefix .. string.char(key), into)
        end
    end
    return into
end

for _ = 1, tonumber(arg[2]) do
    local root = {}
    for line in io.lines(arg[1]) do
        for word in line:gmatch("%a+") do insert(root, word) end
    end
    local all = collect(root, "", {})
    table.sort(all, function(a, b) return a.count > b.count or a.count == b.count and a.word < b.word end)
    print(#all, all[1].word)
end
